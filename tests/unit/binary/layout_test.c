#include "unit.h"

#include "binary/layout.h"

#define PAGES 64

/* The same history, a page at a time. */
struct model {
	char region[PAGES][16];
	uint64_t offset[PAGES];
};

static void map_at_random(GRand *random, Layout **layout, struct model *model)
{
	g_autofree char *name = g_strdup_printf("file%u", g_rand_int(random));
	int start = g_rand_int_range(random, 0, PAGES);
	int end = g_rand_int_range(random, start, MIN(start + 12, PAGES)) + 1;
	struct mapping mapping = { start, end, g_rand_int_range(random, 0, 1000),
		                   .region = g_ref_string_new(name) };

	if (g_rand_int_range(random, 0, 4) == 0) {
		layout_remove_range(layout, start, end);
		*name = '\0';
	} else {
		assert_true(layout_add_mapping(layout, &mapping));
		assert_false(layout_add_mapping(layout, &mapping));
	}
	for (int page = start; page < end; page++) {
		g_strlcpy(model->region[page], name, sizeof(model->region[page]));
		model->offset[page] = mapping_offset(&mapping, page);
	}
	mapping_clear(&mapping);
}

static void assert_agrees(const struct mapping *found, const struct model *model, int page)
{
	if (!*model->region[page]) {
		assert_null(found);
		return;
	}
	assert_non_null(found);
	assert_string_equal(found->region, model->region[page]);
	assert_int_equal(mapping_offset(found, page), model->offset[page]);
}

static bool append_mapping(const struct mapping *mapping, void *mappings)
{
	g_ptr_array_add(mappings, (void *)mapping);
	return true;
}

/* Checks that an iteration over [start, end) yields the mappings of those pages, in order. */
static void assert_visits_range(const Layout *layout, int start, int end)
{
	g_autoptr(GPtrArray) visited = g_ptr_array_new();
	guint count = 0;

	assert_true(layout_visit_range(layout, start, end, append_mapping, visited));
	for (int page = start; page < end; page++) {
		const struct mapping *mapping = layout_find(layout, page);

		if (mapping && (page == start || mapping != layout_find(layout, page - 1))) {
			assert_true(count < visited->len);
			assert_ptr_equal(visited->pdata[count++], mapping);
		}
	}
	assert_int_equal(visited->len, count);
	if (start == 0 && end == PAGES)
		assert_int_equal(layout_count_mappings(layout), count);
}

static void shared_layouts_keep_their_mappings(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(7);
	struct model models[2] = {};
	Layout *layouts[2] = {};

	g_random_set_seed(7);
	for (int step = 0; step < 3000; step++) {
		int changed = g_rand_int_range(random, 0, 2), other = !changed;
		int start = g_rand_int_range(random, 0, PAGES);

		if (g_rand_int_range(random, 0, 10) == 0) {
			layout_unref(layouts[other]);
			layouts[other] = layout_ref(layouts[changed]);
			models[other] = models[changed];
		}
		map_at_random(random, &layouts[changed], &models[changed]);
		for (int page = 0; page < PAGES; page++) {
			assert_agrees(layout_find(layouts[0], page), &models[0], page);
			assert_agrees(layout_find(layouts[1], page), &models[1], page);
		}
		assert_visits_range(layouts[changed], 0, PAGES);
		assert_visits_range(layouts[other], start,
		                    g_rand_int_range(random, start, PAGES) + 1);
	}
	layout_unref(layouts[0]);
	layout_unref(layouts[1]);
}

static void a_change_shares_most_mappings_with_the_old_layout(void **state)
{
	const uint64_t mapping_count = 10000;
	g_autoptr(Layout) layout = nullptr;
	int copy_count = 0;

	g_random_set_seed(7);
	for (uint64_t page = 0; page < mapping_count; page++)
		layout_add_mapping(&layout, &(struct mapping){ 2 * page, 2 * page + 1 });

	g_autoptr(Layout) old = layout_ref(layout);

	layout_add_mapping(&layout, &(struct mapping){ mapping_count + 1, mapping_count + 2 });
	for (uint64_t page = 0; page < mapping_count; page++)
		copy_count += layout_find(layout, 2 * page) != layout_find(old, 2 * page);
	assert_in_range(copy_count, 1, 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shared_layouts_keep_their_mappings),
		cmocka_unit_test(a_change_shares_most_mappings_with_the_old_layout),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
