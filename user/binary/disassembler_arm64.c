/*
 * Instructions have one length, and a few masks identify the branches. Capstone 4 would reject
 * atomics, SVE and pointer authentication.
 */
#include "binary/disassembler_arm64.h"

#include <string.h>

#define ZERO_REGISTER 31

/* The first row that matches applies. */
static const struct encoding {
	uint32_t mask, value;
	enum instruction_kind kind;
	uint8_t offset_shift, offset_bits; /* the field that holds a distance in instructions */
	bool is_conditional, is_probeable;
} encodings[] = {
	{ 0xfc000000, 0x14000000, INSTRUCTION_JUMP, 0, 26, .is_probeable = true },   /* b */
	{ 0xfc000000, 0x94000000, INSTRUCTION_CALL, 0, 26, .is_probeable = true },   /* bl */
	{ 0xff000000, 0x54000000, INSTRUCTION_JUMP, 5, 19, .is_conditional = true }, /* b.cond */
	{ 0x7e000000, 0x34000000, INSTRUCTION_JUMP, 5, 19, .is_conditional = true }, /* cbz, cbnz */
	{ 0x7e000000, 0x36000000, INSTRUCTION_JUMP, 5, 14, .is_conditional = true }, /* tbz, tbnz */
	{ 0x7c000000, 0x74000000, INSTRUCTION_JUMP, 5, 9, .is_conditional = true },  /* cb<cond> */
	{ 0xfffffc1f, 0xd61f0000, INSTRUCTION_JUMP, .is_probeable = true },          /* br */
	{ 0xfffffc1f, 0xd63f0000, INSTRUCTION_CALL, .is_probeable = true },          /* blr */
	{ 0xfffffc1f, 0xd65f0000, INSTRUCTION_RETURN, .is_probeable = true },        /* ret */
	{ 0xfeff0000, 0xd61f0000, INSTRUCTION_JUMP },   /* braa and the like */
	{ 0xfeff0000, 0xd63f0000, INSTRUCTION_CALL },   /* blraa and the like */
	{ 0xffff0000, 0xd65f0000, INSTRUCTION_RETURN }, /* retaa, retab */
	{ 0xffc0001f, 0x5500001f, INSTRUCTION_RETURN }, /* retaasppc, retabsppc */
	{ 0xffffffff, 0xd503201f, INSTRUCTION_NOP, .is_probeable = true },
	{ 0xffe0001f, 0xd4200000, INSTRUCTION_TRAP },  /* brk */
	{ 0xffff0000, 0x00000000, INSTRUCTION_TRAP },  /* udf */
	{ 0xffffffff, 0xbea71700, INSTRUCTION_TRAP },  /* Go's UNDEF */
	{ 0x1c000000, 0x14000000, INSTRUCTION_OTHER }, /* system instructions */
	{ 0x3f000000, 0x08000000, INSTRUCTION_OTHER }, /* exclusive loads and stores */
	{ 0, 0, INSTRUCTION_OTHER, .is_probeable = true },
};

static uint64_t get_relative_address(uint64_t address, uint32_t word, unsigned shift, unsigned bits)
{
	int64_t distance = (int32_t)(word << (32 - shift - bits)) >> (32 - bits);

	return address + distance * ARM64_INSTRUCTION_SIZE;
}

/* ldr (literal), into a general or a vector register. */
static void decode_literal_load(uint32_t word, struct instruction *instruction)
{
	unsigned size_code = word >> 30;
	bool is_vector = word >> 26 & 1;

	if ((word & 0x3b000000) != 0x18000000 || size_code == 3)
		return;
	instruction->data_address = get_relative_address(instruction->address, word, 5, 19);
	instruction->data_size = 4 << (is_vector ? size_code : size_code & 1);
}

bool arm64_decode(const uint8_t *code, size_t size, struct instruction *instruction)
{
	const struct encoding *encoding = encodings;
	uint32_t word;

	if (size < sizeof(word) || instruction->address % ARM64_INSTRUCTION_SIZE)
		return false;
	memcpy(&word, code, sizeof(word));
	while ((word & encoding->mask) != encoding->value)
		encoding++;

	unsigned operand = word >> 5 & 31;

	instruction->size = ARM64_INSTRUCTION_SIZE;
	instruction->kind = encoding->kind;
	instruction->is_conditional = encoding->is_conditional;
	instruction->is_probeable = encoding->is_probeable;
	instruction->link_register =
		encoding->kind == INSTRUCTION_RETURN ? operand : ARM64_LINK_REGISTER;
	if (encoding->offset_bits)
		instruction->target = get_relative_address(
			instruction->address, word, encoding->offset_shift, encoding->offset_bits);
	else if (encoding->kind == INSTRUCTION_JUMP && operand != ZERO_REGISTER)
		instruction->target_operand =
			(struct probe_arg){ .kind = PROBE_ARG_REGISTER,
			                    .base = operand * sizeof(uint64_t),
			                    .size = sizeof(uint64_t) };
	decode_literal_load(word, instruction);
	return true;
}

size_t arm64_find_call(const uint8_t *code, size_t size, uint64_t address, size_t offset,
                       uint64_t target)
{
	uint32_t word;

	for (offset += -(address + offset) % ARM64_INSTRUCTION_SIZE; offset + sizeof(word) <= size;
	     offset += sizeof(word)) {
		memcpy(&word, code + offset, sizeof(word));
		if (word >> 26 == 0x25 &&
		    get_relative_address(address + offset, word, 0, 26) == target)
			return offset;
	}
	return size;
}
