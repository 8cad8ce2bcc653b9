#include "unit.h"

#include <asm/ptrace.h>

#include "event/probed_file.h"
#include "event/usdt_arg.h"

#if defined(__x86_64__)
#define AT(name) offsetof(struct pt_regs, name)
#define OPERANDS "-4@%edi 8@-0x10(%rsp) 2@(%rax,%r9,2) -1@$-5 4@4+total(%rip) 8@%xmm0 8@%rsi"

static const struct probe_arg expected[MAX_PROBE_ARGS] = {
	{ 0, AT(rdi), .kind = PROBE_ARG_REGISTER, 4, true },
	{ -16, AT(rsp), .kind = PROBE_ARG_MEMORY, 8 },
	{ 0, AT(rax), AT(r9), 2, PROBE_ARG_MEMORY, 2 },
	{ -5, .kind = PROBE_ARG_CONSTANT, 1, true },
	{ 0x3004, AT(rip), .kind = PROBE_ARG_MEMORY, 4 },
	{ .kind = PROBE_ARG_NONE, 8 },
};
#else
#define AT(name) offsetof(struct user_pt_regs, name)
#define OPERANDS "-4@x1 8@[sp, 16] 2@[x19] -1@-5 4@x30 8@d0 8@x2"

static const struct probe_arg expected[MAX_PROBE_ARGS] = {
	{ 0, AT(regs[1]), .kind = PROBE_ARG_REGISTER, 4, true },
	{ 16, AT(sp), .kind = PROBE_ARG_MEMORY, 8 },
	{ 0, AT(regs[19]), .kind = PROBE_ARG_MEMORY, 2 },
	{ -5, .kind = PROBE_ARG_CONSTANT, 1, true },
	{ 0, AT(regs[30]), .kind = PROBE_ARG_REGISTER, 4 },
	{ .kind = PROBE_ARG_NONE, 8 },
};
#endif

static void each_form_of_operand_is_understood(void **state)
{
	g_autoptr(GArray) symbols = g_array_new(FALSE, FALSE, sizeof(struct probed_symbol));
	struct probe_arg args[MAX_PROBE_ARGS] = {};

	g_array_append_vals(symbols, &(struct probed_symbol){ "total", 0x4000 }, 1);
	usdt_args_parse(OPERANDS, symbols, 0x1000, args);
	assert_memory_equal(args, expected, sizeof(args));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(each_form_of_operand_is_understood) };

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
