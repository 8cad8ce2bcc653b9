#include "unit.h"

#include <string.h>

#include "symbol/kernel_history.h"

#define PLACE 0x1000
#define SIZE 64

static void change(KernelHistory *history, enum code_change_kind kind, uint64_t time,
                   const char *name)
{
	kernel_history_add_change(history, &(struct code_change){ kind, time, PLACE, SIZE, name });
}

static void sight(KernelHistory *history, uint64_t address, uint64_t time, const char *name)
{
	struct sighting *sighting = g_malloc(sizeof(*sighting) + strlen(name) + 1);

	*sighting = (struct sighting){ address, { time, time } };
	memcpy(sighting->name, name, strlen(name) + 1);
	kernel_history_add_sighting(history, sighting);
}

#define assert_name(history, address, first, last, expected)                                       \
	do {                                                                                       \
		g_autofree char *name =                                                            \
			kernel_history_name(history, address, (struct time_span){ first, last });  \
		assert_string_equal(name ?: "", expected);                                         \
	} while (0)

static void a_program_has_the_name_that_it_had_then(void **state)
{
	KernelHistory *history = kernel_history_new(100);

	change(history, CODE_SYMBOL_WENT, 100, "old");
	change(history, CODE_SYMBOL_CAME, 200, "new");
	assert_name(history, PLACE, 0, 199, "old");
	assert_name(history, PLACE, 0, 200, "");
	assert_name(history, PLACE, 150, 150, "");
	assert_name(history, PLACE + SIZE - 1, 200, 900, "new");
	assert_name(history, PLACE + SIZE, 200, 900, "");
	kernel_history_free(history);
}

static void a_module_keeps_its_names_after_it_has_gone(void **state)
{
	KernelHistory *history = kernel_history_new(100);

	sight(history, PLACE, 50, "write [disk]");
	change(history, CODE_MODULE_WENT, 100, "disk");
	change(history, CODE_MODULE_CAME, 200, "net");
	sight(history, PLACE + 1, 250, "send [net]");
	assert_name(history, PLACE, 0, 100, "write [disk]");
	assert_name(history, PLACE, 200, 200, "");
	assert_name(history, PLACE + 1, 0, 100, "");
	assert_name(history, PLACE + 1, 200, 900, "send [net]");
	kernel_history_free(history);
}

static void a_module_that_is_yet_to_be_announced_names_nothing(void **state)
{
	KernelHistory *history = kernel_history_new(100);

	change(history, CODE_MODULE_CAME, 100, "disk");
	sight(history, PLACE, 150, "send [net]"); /* where the first one's init code was */
	change(history, CODE_MODULE_WENT, 200, "disk");
	sight(history, PLACE + 1, 250, "send [net]");
	assert_name(history, PLACE, 100, 100, "");
	assert_name(history, PLACE + 1, 100, 100, "");
	kernel_history_free(history);
}

#define STEPS 400
#define SPAN 12

/* One address over time. A tenant is named after the step at which it came. */
struct world {
	GRand *random;
	KernelHistory *history;
	int tenants[STEPS]; /* the one that can run at each step, or -1 */
	int tenant;
	int gap_end;
	bool is_module, is_announced;
};

static void name_tenant(int tenant, bool is_module, char name[32])
{
	g_snprintf(name, 32, is_module ? "f%d [m%d]" : "f%d", tenant, tenant);
}

static void announce(struct world *world, enum code_change_kind kind, int step)
{
	g_autofree char *name = g_strdup_printf(world->is_module ? "m%d" : "f%d", world->tenant);

	if (step > world->gap_end)
		change(world->history, kind, step, name);
}

static void change_tenant(struct world *world, int step)
{
	if (world->tenant < 0) {
		world->tenant = step;
		world->is_module = g_rand_boolean(world->random);
	} else if (!world->is_announced) {
		world->is_announced = true;
		announce(world, world->is_module ? CODE_MODULE_CAME : CODE_SYMBOL_CAME, step);
	} else {
		announce(world, world->is_module ? CODE_MODULE_WENT : CODE_SYMBOL_WENT, step);
		world->is_announced = false;
		world->tenant = -1;
	}
}

static void take_step(struct world *world, int step)
{
	int dice = g_rand_int_range(world->random, 0, 40);
	char name[32];

	if (dice < 10) {
		change_tenant(world, step);
	} else if (dice == 10) {
		int duration = g_rand_int_range(world->random, 0, SPAN);

		world->gap_end = MAX(world->gap_end, step + duration);
		kernel_history_add_change(
			world->history,
			&(struct code_change){ CODE_GAP, step, .duration = duration });
	} else if (world->tenant >= 0) {
		name_tenant(world->tenant, world->is_module, name);
		sight(world->history, PLACE, step, name);
	}
	world->tenants[step] = world->is_announced ? world->tenant : -1;
}

/* Returns whether the span has a name, which must be that of all that ran in it. */
static bool check_span(const struct world *world, int first, int last)
{
	g_autofree char *name =
		kernel_history_name(world->history, PLACE, (struct time_span){ first, last });

	for (int step = first; name && step <= last; step++) {
		if (world->tenants[step] >= 0)
			assert_int_equal(g_ascii_strtoll(name + 1, nullptr, 10),
			                 world->tenants[step]);
	}
	return name;
}

static void no_history_gives_a_wrong_name(void **state)
{
	int spans = 0, named = 0;

	for (int seed = 0; seed < 200; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct world world = { random, kernel_history_new(seed % 2 ? 4 : STEPS),
			               .is_module = g_rand_boolean(random), .is_announced = true };

		for (int step = 1; step < STEPS; step++) {
			int first = g_rand_int_range(random, MAX(step - SPAN, 0), step);
			int last = g_rand_int_range(random, first, step + 1);

			take_step(&world, step);
			if (world.tenants[first] < 0)
				continue;
			spans++;
			named += check_span(&world, first, last);
		}
		kernel_history_free(world.history);
	}
	assert_true(named > spans / 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_has_the_name_that_it_had_then),
		cmocka_unit_test(a_module_keeps_its_names_after_it_has_gone),
		cmocka_unit_test(a_module_that_is_yet_to_be_announced_names_nothing),
		cmocka_unit_test(no_history_gives_a_wrong_name),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
