/*
 * The function table (pclntab) of a 64-bit program from Go 1.18 or later. The Go runtime needs it,
 * so stripping leaves it. Addresses are the file's virtual addresses.
 */
#pragma once

#include "binary/elf_file.h"
#include "binary/source_frame.h"

typedef struct GoTable GoTable;

/* Null if the file has no such table. The file must outlive it. */
GoTable *go_table_new(const ElfFile *file);
void go_table_free(GoTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GoTable, go_table_free)

/* How Go code has moved the stack pointer. */
struct go_rule {
	uint64_t start, end; /* where the rule holds */
	uint32_t sp_delta;   /* from the stack pointer to its value at the function's entry */
	bool is_root;        /* a stack begins here: goexit, mstart, mcall */
	bool switches_stack; /* sp_delta cannot be trusted: systemstack, asmcgocall */
};

/* Returns false outside Go code. */
bool go_table_rule(const GoTable *table, uint64_t address, struct go_rule *rule);

/*
 * Fills in the functions at an address, innermost first, and returns how many: 0 outside Go code.
 * The strings last until the next call.
 */
size_t go_table_frames(GoTable *table, uint64_t address,
                       struct source_frame frames[MAX_SOURCE_FRAMES]);
