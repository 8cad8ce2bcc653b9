#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/mapping_table.h"

#define PAGE_COUNT 5000

/* Makes page `index` of `pages` executable, and adds it as a mapping record would. */
static uint64_t add_code_page(struct mapping_table *table, char *pages, size_t index, uint64_t time)
{
	size_t page_size = getpagesize();
	char *page = pages + index * page_size;

	assert_int_equal(mprotect(page, page_size, PROT_READ | PROT_EXEC), 0);
	mapping_table_add(table, &(struct mapping){ (uintptr_t)page, (uintptr_t)page + page_size },
	                  time);
	mapping_table_prune_if_due(table, getpid(), true);
	return (uintptr_t)page;
}

/* Keeps every 50th page mapped. Returns the mapping count at the end. */
static size_t move_code(bool are_records_late)
{
	size_t page_size = getpagesize(), size = PAGE_COUNT * page_size, mapping_count;
	char *pages = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct mapping_table table = {};

	for (size_t i = 0; i < PAGE_COUNT; i++) {
		uint64_t address =
			add_code_page(&table, pages, i, are_records_late ? 1 : clock_now());

		assert_non_null(layout_find(table.layout, address));
		if (i % 50)
			mprotect(pages + i * page_size, page_size, PROT_NONE);
	}
	for (size_t i = 0; i < PAGE_COUNT; i += 50)
		assert_non_null(layout_find(table.layout, (uintptr_t)pages + i * page_size));
	mapping_count = layout_count_mappings(table.layout);
	mapping_table_clear(&table);
	munmap(pages, size);
	return mapping_count;
}

static void unmapped_code_is_dropped(void **state)
{
	assert_in_range(move_code(false), PAGE_COUNT / 50, PAGE_COUNT / 4);
}

static void nothing_is_dropped_while_records_precede_the_reading(void **state)
{
	assert_int_equal(move_code(true), PAGE_COUNT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unmapped_code_is_dropped),
		cmocka_unit_test(nothing_is_dropped_while_records_precede_the_reading),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
