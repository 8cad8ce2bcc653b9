#include "unit.h"

#include "session/ledger.h"

#define IDS 50

#define stack_numbered(number) (&(Stack){ .key.label = (number) })

static void every_amount_comes_out_once_on_its_side(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(11);
	g_autoptr(Ledger) ledger = ledger_new();
	uint64_t owed[2][IDS] = {};

	for (int step = 1; step <= 20000; step++) {
		uint64_t number = g_rand_int_range(random, 0, IDS);
		unsigned side = g_rand_boolean(random);

		if (!ledger_has_stack(ledger, number + 1))
			ledger_define_stack(ledger, number + 1, stack_numbered(number));
		ledger_count(ledger, side, number + 1, &(struct amount){ 1, { step } });
		owed[side][number] += step;
		if (step % 301 == 0)
			ledger_rotate(ledger);
		if (step % 100)
			continue;

		g_autoptr(GArray) counts = ledger_take(ledger, side);

		for (guint i = 0; i < counts->len; i++) {
			const struct stack_count *count =
				&g_array_index(counts, struct stack_count, i);

			owed[side][count->stack->key.label] -= count->amount.values[0];
		}
		assert_memory_equal(owed[side], (uint64_t[IDS]){}, sizeof(owed[side]));
	}
	assert_int_equal(ledger_take_orphans(ledger).samples, 0);
}

static void only_a_renewed_wait_survives_two_rotations(void **state)
{
	g_autoptr(Ledger) ledger = ledger_new();

	ledger_define_stack(ledger, 1, stack_numbered(1));
	ledger_define_stack(ledger, 2, stack_numbered(2));
	for (uint64_t id = 10; id < 13; id++) {
		ledger_rotate(ledger);
		ledger_define_wait(ledger, &(struct wait_record){
						   { .id = id, .detail = HYBTRACE_STATE_SLEEPING },
						   .stack = 1,
						   "waker" });
	}
	assert_int_equal(ledger_meaning(ledger, 12)->stack->key.label, 1);
	assert_int_equal(ledger_meaning(ledger, 12)->state, HYBTRACE_STATE_SLEEPING);
	assert_string_equal(ledger_meaning(ledger, 12)->waker, "waker");
	ledger_count(ledger, 0, 2, &(struct amount){ .samples = 5 });
	assert_int_equal(ledger_take_orphans(ledger).samples, 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_amount_comes_out_once_on_its_side),
		cmocka_unit_test(only_a_renewed_wait_survives_two_rotations),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
