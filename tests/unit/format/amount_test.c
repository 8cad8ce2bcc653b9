#include "unit.h"

#include "format/amount.h"

static void amounts_for_programs_and_for_people(void **state)
{
	static const struct {
		struct profile_column column;
		int64_t value;
		const char *plain;
		const char *readable;
	} cases[] = {
		{ { "faults", UNIT_COUNT, 1 }, -123456, "-123456", "-123,456" },
		{ { "faults", UNIT_COUNT, 1 },
		  INT64_MAX,
		  "9223372036854775807",
		  "9,223,372,036,854,775,807" },
		{ { "energy", "Joules", 0.25 }, 4001, "1000.25", "1,000.25" },
		{ { "energy", "Joules", 0.25 }, 400, "100", "100" },
		{ { "wall", UNIT_NANOSECONDS, 1 }, 1501, "2", "1.50 us" },
		{ { "wall", UNIT_NANOSECONDS, 1 }, 999600000, "999600", "1.00 s" },
		{ { "delay", UNIT_NANOSECONDS, 1e6 }, 25, "25000", "25.0 ms" },
		{ { "space", "bytes", 1 }, 123456789, "123456789", "123 MB" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_string_equal(amount_plain(&cases[i].column, cases[i].value).text,
		                    cases[i].plain);
		assert_string_equal(amount_readable(&cases[i].column, cases[i].value).text,
		                    cases[i].readable);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(amounts_for_programs_and_for_people) };

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
