/* cmocka, with the headers that it needs first, and what most tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

/* cmocka's fail() gives way to ours; fail_msg() stays. */
#undef fail
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

/* Asserts that there is an error, and that its message holds the text. */
#define assert_error(error, text) assert_error_at(error, text, __FILE__, __LINE__)
void assert_error_at(const GError *error, const char *text, const char *file, int line);

/* Set-up and tear-down that run a test in an empty directory of its own. */
int enter_scratch_directory(void **state);
int leave_scratch_directory(void **state);
#define unit_test_in_scratch_directory(test)                                                       \
	cmocka_unit_test_setup_teardown(test, enter_scratch_directory, leave_scratch_directory)
