#include "unit.h"

#include "symbol/demangle.h"

static void assert_demangles(const char *symbol, const char *expected)
{
	g_autofree char *name = demangle(symbol);

	assert_string_equal(name, expected);
}

static void cxx_keeps_parameters_and_drops_the_return_type(void **state)
{
	assert_demangles("_Z3runSt8functionIFviEE", "run(std::function<void (int)>)");
	assert_demangles("_Z4callISt8functionIFviEEEiT_",
	                 "call<std::function<void (int)> >(std::function<void (int)>)");
	assert_demangles("_ZNKSt8functionIFviEEclEi",
	                 "std::function<void (int)>::operator()(int) const");
}

static void rust_loses_its_hashes(void **state)
{
	assert_demangles("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE",
	                 "core::ptr::drop_in_place<u8>");
	assert_demangles("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
	assert_demangles("_RNvCs1234_7mycrate3bar.llvm.123", "mycrate::bar");
}

static void clones_take_their_function_s_name(void **state)
{
	assert_demangles("parse.isra.0.cold", "parse");
	assert_demangles("_ZL4spini.constprop.0", "spin(int)");
	assert_demangles("__GI_parse.part.0", "parse");
	assert_demangles("a.partner", "a.partner");
	assert_demangles(".cold", ".cold");
	assert_demangles("", "");
	assert_demangles("_Znot", "_Znot");
}

static void a_long_name_is_whole(void **state)
{
	g_autoptr(GString) symbol = g_string_new("_ZN");

	for (int i = 0; i < 200; i++)
		g_string_append(symbol, "9namespace");
	g_string_append(symbol, "1fEv");

	g_autofree char *name = demangle(symbol->str);

	assert_int_equal(strlen(name), 200 * strlen("namespace::") + strlen("f()"));
}

static void a_bomb_stays_mangled(void **state)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	g_autoptr(GString) symbol = g_string_new("_Z1f1pIiiE");

	/* Each parameter is a pair of the one before it. */
	for (const char *digit = digits; *digit; digit++)
		g_string_append_printf(symbol, "S_IS%c_S%c_E", *digit, *digit);
	assert_demangles(symbol->str, symbol->str);
	assert_demangles("_Z1f1pIiiES_IS0_S0_E", "f(p<int, int>, p<p<int, int>, p<int, int> >)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cxx_keeps_parameters_and_drops_the_return_type),
		cmocka_unit_test(rust_loses_its_hashes),
		cmocka_unit_test(clones_take_their_function_s_name),
		cmocka_unit_test(a_long_name_is_whole),
		cmocka_unit_test(a_bomb_stays_mangled),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
