#include "binary/go_prologue.h"

#define ARM64_LOAD_STACK_GUARD 0xf9400b90 /* ldr x16, [x28, #16] */
#define MAX_CHECK_SIZE 36

/* Advances `cursor` over `opcode` and `operand_size` more bytes, if they come next. */
static bool skip_instruction(struct cursor *cursor, const char *opcode, size_t operand_size)
{
	size_t size = strlen(opcode);

	return cursor->left >= size && memcmp(cursor->next, opcode, size) == 0 &&
	       cursor_take(cursor, size + operand_size);
}

static bool skip_x86_check(struct cursor *cursor)
{
	/* mov %rsp,%r12; sub $SIZE,%r12; jb */
	if (skip_instruction(cursor, "\x49\x89\xe4\x49\x81\xec", 4) &&
	    !skip_instruction(cursor, "\x72", 1) && !skip_instruction(cursor, "\x0f\x82", 4))
		return false;
	/* lea -SIZE(%rsp),%r12 */
	if (!skip_instruction(cursor, "\x4c\x8d\x64\x24", 1))
		skip_instruction(cursor, "\x4c\x8d\xa4\x24", 4);
	/* cmp 16(%r14) with %rsp or %r12; jbe */
	return (skip_instruction(cursor, "\x49\x3b\x66\x10", 0) ||
	        skip_instruction(cursor, "\x4d\x3b\x66\x10", 0)) &&
	       (skip_instruction(cursor, "\x76", 1) || skip_instruction(cursor, "\x0f\x86", 4));
}

static bool skip_arm64_check(struct cursor *cursor)
{
	if (cursor_u32(cursor) != ARM64_LOAD_STACK_GUARD)
		return false;
	while (!cursor->failed) {
		/* b.ls */
		if ((cursor_u32(cursor) & 0xff00001f) == 0x54000009)
			return true;
	}
	return false;
}

uint64_t go_prologue_skip_stack_check(const ElfFile *file, uint64_t address)
{
	uint8_t code[MAX_CHECK_SIZE];
	uint64_t offset;

	if (!elf_file_address_to_offset(file, address, &offset))
		return address;

	/* A view would show the breakpoints of other probes. */
	size_t size = elf_file_read(file, offset, code, sizeof(code));
	struct cursor cursor = cursor_at(code, size, 0);
	bool has_check = elf_file_header(file)->e_machine == EM_X86_64 ? skip_x86_check(&cursor)
	                                                               : skip_arm64_check(&cursor);

	return has_check ? address + size - cursor.left : address;
}
