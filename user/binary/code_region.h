/*
 * The instruction boundaries and the exits of one contiguous function or part of one. A uprobe
 * anywhere else corrupts the target, so a region fails where its code is in doubt.
 */
#pragma once

#include "binary/disassembler.h"
#include "binary/function_index.h"

typedef struct CodeRegion {
	struct code_range range;
	/*
	 * struct instruction: the returns, the indirect jumps, and the jumps out of the range.
	 * Running off its end is a jump of size 0.
	 */
	GArray *exits;
	bool has_indirect_jump, has_table_jump;
	char *failure; /* why the code cannot be followed, or null */

	Disassembler *disassembler;
	uint8_t *code, *byte_flags;
	bool has_landing_pads;
} CodeRegion;

/*
 * Returns null if `range` is not in `file`. With `has_landing_pads`, unreachable bytes are code
 * too.
 */
CodeRegion *code_region_new(Disassembler *disassembler, const ElfFile *file,
                            struct code_range range, bool has_landing_pads);
void code_region_free(CodeRegion *region);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CodeRegion, code_region_free)

/* Decodes all that execution can reach from `address`. Returns false if the region has failed. */
bool code_region_explore(CodeRegion *region, uint64_t address);

/* Returns false unless exploring has found an instruction that starts at `address`. */
bool code_region_get_instruction(const CodeRegion *region, uint64_t address,
                                 struct instruction *instruction);
