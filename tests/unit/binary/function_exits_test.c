#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "binary/disassembler.h"
#include "binary/function_exits.h"
#include "binary/go_prologue.h"
#include "code_file.h"

/* Machine code as a string literal, whose terminator is left out. */
#define CODE(bytes) (const uint8_t *)(bytes), sizeof(bytes) - 1

/* A `first_size` for which the remaining bytes belong to no function. */
#define WITHOUT_SYMBOL(first_size) (-(first_size))

/* Returns the sites of the first function as "KIND@OFFSET ...", or the error's message. */
static const char *describe_sites(unsigned machine, const uint8_t *code, size_t size,
                                  ssize_t first_size)
{
	static const char *const kinds[] = { "none",    "entry",  "return",
		                             "reentry", "escape", "continuation" };
	g_autoptr(ElfFile) file = code_file_new(machine, code, size);
	g_autoptr(GArray) symbols = code_file_list_symbols(
		first_size < 0 ? (size_t)-first_size : size, (size_t)labs(first_size) ?: size);
	g_autoptr(GError) error = nullptr;
	g_autoptr(ExitFinder) finder = exit_finder_new(file, symbols, &error);
	g_autoptr(GString) text = g_string_new(nullptr);

	assert_non_null(finder);

	g_autoptr(GArray) sites =
		exit_finder_list_sites(finder, CODE_FILE_ADDRESS, nullptr, &error);

	if (!sites)
		return g_intern_string(error->message);
	for (unsigned i = 0; i < sites->len; i++) {
		const struct call_site *site = &g_array_index(sites, struct call_site, i);

		g_string_append_printf(text, "%s%s@%llu", i ? " " : "", kinds[site->kind],
		                       site->address - CODE_FILE_ADDRESS);
	}
	return g_intern_string(text->str);
}

/* With `first_size`, the remaining bytes are a second function. */
#define assert_x86_sites(bytes, first_size, expected)                                              \
	assert_string_equal(describe_sites(EM_X86_64, CODE(bytes), first_size), expected)
#define assert_x86_refused(bytes, reason)                                                          \
	assert_non_null(strstr(describe_sites(EM_X86_64, CODE(bytes), 0), reason))
#define assert_arm64_sites(expected, first_size, ...)                                              \
	assert_string_equal(describe_sites(EM_AARCH64,                                             \
	                                   (const uint8_t *)(uint32_t[]){ __VA_ARGS__ },           \
	                                   sizeof((uint32_t[]){ __VA_ARGS__ }), first_size),       \
	                    expected)

static void return_opcode_in_an_operand_is_no_exit(void **state)
{
	/* mov $0xc3c3c3c3,%eax; ret */
	assert_x86_sites("\xb8\xc3\xc3\xc3\xc3\xc3", 0, "entry@0 return@5");
	/* je +1; ret; rep ret */
	assert_x86_sites("\x74\x01\xc3\xf3\xc3", 0, "entry@0 return@2 return@3");
}

static void data_in_a_function_is_not_probed(void **state)
{
	/* jmp +2; two bytes of data; ret; more data */
	assert_x86_sites("\xeb\x02\xc3\xc3\xc3\xc3\xc3", 0, "entry@0 return@4");
	/* lea 5(%rip),%rdi; a call that never returns; the data that %rdi points to */
	assert_x86_sites("\x48\x8d\x3d\x05\x00\x00\x00\xe8\x00\x10\x00\x00\xc3\xc3", 0, "entry@0");
	/* ldr w0, +8; ret; a literal that reads as ret */
	assert_arm64_sites("entry@0 return@4", 0, 0x18000040, 0xd65f03c0, 0xd65f03c0);
	/* ldr x0, +8; br x0; a literal that reads as ret, twice; ret */
	assert_arm64_sites("entry@0 escape@4 return@16", 0, 0x58000040, 0xd61f0000, 0xd65f03c0,
	                   0xd65f03c0, 0xd65f03c0);
}

static void doubtful_code_is_refused(void **state)
{
	/* lea 2(%rip),%rax; jmp *%rax; a table or code */
	assert_x86_refused("\x48\x8d\x05\x02\x00\x00\x00\xff\xe0\xc3\xc3", "from a table");
	/* je +1; mov $0xc3,%al; ret */
	assert_x86_refused("\x74\x01\xb0\xc3\xc3", "overlaps");
	/* APX's REX2 prefix */
	assert_x86_refused("\xd5\x48\x89\xc3\xc3", "unknown instruction");
	/* call +1; int3; ret */
	assert_x86_refused("\xe8\x01\x00\x00\x00\xcc\xc3", "own body");
	/* push %rax, and then the function ends */
	assert_x86_refused("\x50", "neither a sized symbol nor an FDE");
	/* jrcxz to unknown code; ret */
	assert_x86_refused("\xe3\x40\xc3", "cannot be probed");
	assert_arm64_sites("the kernel cannot probe the return at 0x1000", 0, 0xd65f0bff);
}

static void switch_cases_are_found_past_padding(void **state)
{
	/* jmp *%rax; nopl (%rax); ret; int3; ret */
	assert_x86_sites("\xff\xe0\x0f\x1f\x00\xc3\xcc\xc3", 0,
	                 "entry@0 escape@0 return@5 return@7");
	/* notrack jmp *%rax; ret */
	assert_x86_sites("\x3e\xff\xe0\xc3", 0, "entry@0 return@3");
}

static void jump_over_a_lock_prefix_is_accepted(void **state)
{
	/* je +1; lock; cmpxchg %edx,(%rdi); ret */
	assert_x86_sites("\x74\x01\xf0\x0f\xb1\x17\xc3", 0, "entry@0 return@6");
}

static void tail_calls_are_followed(void **state)
{
	/* je second; ret | second: ret */
	assert_x86_sites("\x74\x01\xc3\xc3", 3, "entry@0 return@2 return@3");
	/* nop, falling into the second function | ret */
	assert_x86_sites("\x90\xc3", 1, "entry@0 return@1");
	/* jmp second | second: jne first; ret */
	assert_x86_sites("\xeb\x00\x75\xfc\xc3", 2, "entry@0 reentry@2 return@4");
	/* b veneer; ret | veneer: ldr x0, [x0]; b back */
	assert_arm64_sites("entry@0 return@4", WITHOUT_SYMBOL(8), 0x14000002, 0xd65f03c0,
	                   0xf9400000, 0x17fffffe);
	/* b second | second: ret */
	assert_arm64_sites("entry@0 return@4", 4, 0x14000001, 0xd65f03c0);
}

static void escapes_are_observed_after_direct_calls(void **state)
{
	/* jmp *%rax | call first; mov $CALL_OF_FIRST,%eax with one more byte of it; ret */
	assert_x86_sites("\xff\xe0\xe8\xf9\xff\xff\xff\x48\xb8\xe8\xf2\xff\xff\xff\x90\x90\x90\xc3",
	                 2, "entry@0 escape@0 continuation@7");
	/* jmp second | second: an unknown instruction */
	assert_x86_sites("\xeb\x00\xd5\x48\x89\xc3\xc3", 2, "entry@0 escape@0");
	/* br x0 | bl first; ret */
	assert_arm64_sites("entry@0 escape@0 continuation@8", 4, 0xd61f0000, 0x97ffffff,
	                   0xd65f03c0);
}

static void newer_encodings_have_their_length(void **state)
{
	static const struct {
		const uint8_t *code;
		size_t size;
	} cases[] = {
		{ CODE("\xc5\xfb\x93\xc3") },                             /* kmovd %k3,%eax */
		{ CODE("\x62\xf3\x7d\x20\x3f\x07\xc3") },                 /* vpcmpb */
		{ CODE("\x62\xf1\xfd\x48\x6f\x84\x24\xc3\x00\x00\x00") }, /* vmovdqa64 */
		{ CODE("\x62\xf5\x7c\x48\x58\xc3") },                     /* vaddph */
		{ CODE("\xc4\xe2\x7b\x4b\x04\xc3") },                     /* tileloadd */
		{ CODE("\xc5\xf9\x70\x05\xc3\x00\x00\x00\xc3") }, /* vpshufd, rip-relative */
		{ CODE("\xc5\xf8\x77") },                         /* vzeroupper */
		{ CODE("\x66\x0f\x3a\xce\xc3\xc3") },             /* gf2p8affineqb */
		{ CODE("\xf3\x48\x0f\x1e\xc8") },                 /* rdsspq */
		{ CODE("\xf3\x0f\x1e\xfa") },                     /* endbr64 */
	};
	g_autoptr(Disassembler) disassembler = disassembler_new(EM_X86_64, nullptr);
	struct instruction instruction;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_true(disassembler_decode(disassembler, cases[i].code, cases[i].size, 0,
		                                &instruction));
		assert_int_equal(instruction.size, cases[i].size);
		assert_int_equal(instruction.kind, INSTRUCTION_OTHER);
		assert_false(disassembler_decode(disassembler, cases[i].code, cases[i].size - 1, 0,
		                                 &instruction));
	}
}

static void jump_operands_are_described(void **state)
{
	const unsigned rax_offset = 80;
	g_autoptr(Disassembler) disassembler = disassembler_new(EM_X86_64, nullptr);
	struct instruction jump;

	/* jmp *0x2000(,%rax,8) */
	assert_true(
		disassembler_decode(disassembler, CODE("\xff\x24\xc5\x00\x20\x00\x00"), 0, &jump));
	assert_int_equal(jump.target_operand.kind, PROBE_ARG_MEMORY);
	assert_int_equal(jump.target_operand.value, 0x2000);
	assert_int_equal(jump.target_operand.base, rax_offset);
	assert_int_equal(jump.target_operand.index, rax_offset);
	assert_int_equal(jump.target_operand.scale, 7);
	/* jg +0x10 */
	assert_true(
		disassembler_decode(disassembler, CODE("\x0f\x8f\x10\x00\x00\x00"), 0x100, &jump));
	assert_int_equal(jump.condition, 0xf);
	assert_int_equal(jump.target, 0x116);
}

static uint64_t get_check_size(unsigned machine, const uint8_t *code, size_t size)
{
	g_autoptr(ElfFile) file = code_file_new(machine, code, size);

	return go_prologue_skip_stack_check(file, CODE_FILE_ADDRESS) - CODE_FILE_ADDRESS;
}

static void go_stack_checks_are_skipped(void **state)
{
	assert_int_equal(get_check_size(EM_X86_64, CODE("\x49\x3b\x66\x10\x76\x20\x55")), 6);
	assert_int_equal(get_check_size(EM_X86_64, CODE("\x4c\x8d\x64\x24\xf8\x4d\x3b\x66\x10"
	                                                "\x0f\x86\x00\x01\x00\x00\x55")),
	                 15);
	assert_int_equal(get_check_size(EM_X86_64, CODE("\x49\x3b\x66\x10\x55")), 0);
	assert_int_equal(get_check_size(EM_AARCH64, CODE("\x90\x0b\x40\xf9\xff\x63\x30\xeb"
	                                                 "\x09\x01\x00\x54\xfe\x0f\x1e\xf8")),
	                 12);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(return_opcode_in_an_operand_is_no_exit),
		cmocka_unit_test(data_in_a_function_is_not_probed),
		cmocka_unit_test(doubtful_code_is_refused),
		cmocka_unit_test(switch_cases_are_found_past_padding),
		cmocka_unit_test(jump_over_a_lock_prefix_is_accepted),
		cmocka_unit_test(tail_calls_are_followed),
		cmocka_unit_test(escapes_are_observed_after_direct_calls),
		cmocka_unit_test(newer_encodings_have_their_length),
		cmocka_unit_test(jump_operands_are_described),
		cmocka_unit_test(go_stack_checks_are_skipped),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
