#include "binary/code_region.h"

#include <inttypes.h>

#define MAX_REGION_SIZE (16 << 20)

enum byte_flag {
	BYTE_STARTS_INSTRUCTION = 1 << 0,
	BYTE_IN_INSTRUCTION = 1 << 1, /* after its first byte */
	BYTE_REFERENCED = 1 << 2,     /* a memory operand has this address */
	BYTE_DATA = 1 << 3,
};

#define BYTE_CODE (BYTE_STARTS_INSTRUCTION | BYTE_IN_INSTRUCTION)

CodeRegion *code_region_new(Disassembler *disassembler, const ElfFile *file,
                            struct code_range range, bool has_landing_pads)
{
	uint64_t size = range.end - range.start, offset;

	if (size > MAX_REGION_SIZE || !elf_file_address_to_offset(file, range.start, &offset))
		return nullptr;

	g_autoptr(CodeRegion) region = g_new(CodeRegion, 1);

	*region = (CodeRegion){ .range = range,
		                .exits = g_array_new(false, false, sizeof(struct instruction)),
		                .disassembler = disassembler,
		                .code = g_malloc(size),
		                .byte_flags = g_malloc0(size),
		                .has_landing_pads = has_landing_pads };
	/* Not a view: the kernel writes every tracer's breakpoints into our mapping of the file. */
	return elf_file_read(file, offset, region->code, size) == size ? g_steal_pointer(&region)
	                                                               : nullptr;
}

void code_region_free(CodeRegion *region)
{
	g_array_unref(region->exits);
	g_free(region->code);
	g_free(region->byte_flags);
	g_free(region->failure);
	g_free(region);
}

static bool contains_address(const CodeRegion *region, uint64_t address)
{
	return address >= region->range.start && address < region->range.end;
}

static uint8_t *get_flags(const CodeRegion *region, uint64_t address)
{
	return &region->byte_flags[address - region->range.start];
}

static bool fail_at(CodeRegion *region, uint64_t address, const char *reason)
{
	region->failure = g_strdup_printf("%s at 0x%" PRIx64, reason, address);
	return false;
}

static bool decode_instruction(const CodeRegion *region, uint64_t address,
                               struct instruction *instruction)
{
	return disassembler_decode(region->disassembler,
	                           region->code + (address - region->range.start),
	                           region->range.end - address, address, instruction);
}

/* Records the bytes of an instruction, and the data that it refers to. */
static bool mark_instruction(CodeRegion *region, const struct instruction *instruction)
{
	uint64_t data = instruction->data_address;

	for (unsigned i = 0; i < instruction->size; i++) {
		uint8_t *flags = get_flags(region, instruction->address + i);

		if (*flags & (i ? ~0 : ~BYTE_REFERENCED))
			return fail_at(region, instruction->address,
			               "an instruction overlaps another one or data");
		*flags |= i ? BYTE_IN_INSTRUCTION : BYTE_STARTS_INSTRUCTION;
	}
	if (!contains_address(region, data))
		return true;
	*get_flags(region, data) |= BYTE_REFERENCED;
	for (unsigned i = 0; i < instruction->data_size && contains_address(region, data + i);
	     i++) {
		if (*get_flags(region, data + i) & BYTE_CODE)
			return fail_at(region, data, "an instruction is also read as data");
		*get_flags(region, data + i) |= BYTE_DATA;
	}
	return true;
}

/* Adds a jump's target to `pending`, or the instruction to the exits. */
static bool record_branch(CodeRegion *region, const struct instruction *instruction,
                          GArray *pending)
{
	bool is_local = instruction->target && contains_address(region, instruction->target);

	switch (instruction->kind) {
	case INSTRUCTION_CALL:
		/* A retpoline does this, and then returns to an address of its choice. */
		return !is_local || instruction->target == region->range.start ||
		       fail_at(region, instruction->address, "a function calls into its own body");
	case INSTRUCTION_RETURN:
		g_array_append_val(region->exits, *instruction);
		return instruction->is_probeable ||
		       fail_at(region, instruction->address, "the kernel cannot probe the return");
	case INSTRUCTION_JUMP:
		region->has_indirect_jump |= !instruction->target;
		region->has_table_jump |= instruction->is_table_jump;
		if (is_local)
			g_array_append_val(pending, instruction->target);
		else if (!instruction->is_table_jump)
			g_array_append_val(region->exits, *instruction);
		return true;
	default:
		return true;
	}
}

/* Decodes consecutive instructions from `address` until control leaves or rejoins known code. */
static bool explore_block(CodeRegion *region, uint64_t address, GArray *pending)
{
	struct instruction instruction;
	bool follows_call = false; /* whose callee may never return */

	for (; address < region->range.end; address += instruction.size) {
		uint8_t flags = *get_flags(region, address);

		if ((flags & BYTE_STARTS_INSTRUCTION) ||
		    (follows_call && (flags & (BYTE_REFERENCED | BYTE_DATA))))
			return true;
		if (!decode_instruction(region, address, &instruction))
			return fail_at(region, address, "there is an unknown instruction or data");
		if (!mark_instruction(region, &instruction) ||
		    !record_branch(region, &instruction, pending))
			return false;
		if (instruction.kind == INSTRUCTION_RETURN ||
		    instruction.kind == INSTRUCTION_TRAP ||
		    (instruction.kind == INSTRUCTION_JUMP && !instruction.is_conditional))
			return true;
		if (instruction.kind != INSTRUCTION_NOP)
			follows_call = instruction.kind == INSTRUCTION_CALL;
	}
	if (!follows_call) {
		instruction = (struct instruction){ .address = address,
			                            .target = address,
			                            .kind = INSTRUCTION_JUMP };
		g_array_append_val(region->exits, instruction);
	}
	return true;
}

static bool explore_reachable(CodeRegion *region, uint64_t address)
{
	g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint64_t));

	g_array_append_val(pending, address);
	for (unsigned i = 0; i < pending->len; i++) {
		if (!explore_block(region, g_array_index(pending, uint64_t, i), pending))
			return false;
	}
	return true;
}

/* Decodes the blocks that only a jump table or an exception leads to. */
static bool explore_gaps(CodeRegion *region)
{
	struct instruction instruction;
	bool is_in_data = false;

	for (uint64_t address = region->range.start; address < region->range.end;) {
		uint8_t flags = *get_flags(region, address);

		if (flags & (BYTE_CODE | BYTE_DATA)) {
			is_in_data = false;
			address++;
		} else if (flags && region->has_indirect_jump) {
			return fail_at(region, address,
			               "code cannot be distinguished from a table");
		} else if (flags || is_in_data) {
			is_in_data = true;
			address++;
		} else if (decode_instruction(region, address, &instruction) &&
		           (instruction.kind == INSTRUCTION_NOP ||
		            instruction.kind == INSTRUCTION_TRAP)) {
			address += instruction.size;
		} else if (!explore_reachable(region, address)) {
			return false;
		}
	}
	return true;
}

bool code_region_explore(CodeRegion *region, uint64_t address)
{
	if (region->failure)
		return false;
	if (*get_flags(region, address) & BYTE_STARTS_INSTRUCTION)
		return true;
	return explore_reachable(region, address) &&
	       ((!region->has_indirect_jump && !region->has_landing_pads) || explore_gaps(region));
}

bool code_region_get_instruction(const CodeRegion *region, uint64_t address,
                                 struct instruction *instruction)
{
	return !region->failure && contains_address(region, address) &&
	       (*get_flags(region, address) & BYTE_STARTS_INSTRUCTION) &&
	       decode_instruction(region, address, instruction);
}
