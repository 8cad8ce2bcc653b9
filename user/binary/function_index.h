/* The extents and the stack frames of a file's functions, from its symbols and unwind tables. */
#pragma once

#include "binary/elf_file.h"

typedef struct FunctionIndex FunctionIndex;

/* Virtual addresses. `end` is exclusive. */
struct code_range {
	uint64_t start, end;
};

enum frame_state {
	FRAME_UNKNOWN,
	FRAME_EMPTY, /* the stack pointer is as it was at the function's entry */
	FRAME_ALLOCATED,
};

/* `symbols` holds a struct code_range for each sized function. Both must outlive the result. */
FunctionIndex *function_index_new(ElfFile *file, GArray *symbols);
void function_index_free(FunctionIndex *index);

/* Finds the function, or the separately placed part of one, that contains `address`. */
bool function_index_find_range(FunctionIndex *index, uint64_t address, struct code_range *range);

enum frame_state function_index_get_frame_state(FunctionIndex *index, uint64_t address);

bool function_index_is_go(const FunctionIndex *index, uint64_t address);
bool function_index_is_plt(const FunctionIndex *index, uint64_t address);

/* Returns whether exception handling can resume in the function that starts at `start`. */
bool function_index_has_landing_pads(const FunctionIndex *index, uint64_t start);

/*
 * Returns the start of the code whose FDE follows that of the function at `start`, or 0. Compilers
 * emit the FDE of a function's cold part there, and stripping leaves it.
 */
uint64_t function_index_get_successor(const FunctionIndex *index, uint64_t start);
