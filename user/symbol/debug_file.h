/*
 * Finds the files that hold what was stripped from a program, and refuses those of another build.
 */
#pragma once

#include "binary/elf_file.h"
#include "symbol/debuginfod.h"

struct debug_search {
	char **directories;     /* tried before /usr/lib/debug; may be null */
	Debuginfod *debuginfod; /* tried last; may be null */
	int root;               /* the root directory of the program's process, or -1 for ours */
	const char *path;       /* of the program, under that root */
	bool saw_mismatch;      /* set when a file was found and refused */
};

/* Each returns a new handle, or null. */

/* By build ID, then by debuglink. */
ElfFile *debug_file_find(struct debug_search *search, const ElfFile *program);

/* The file that dwz moved a debug file's shared parts to. */
ElfFile *debug_file_find_shared(struct debug_search *search, const ElfFile *debug);

/* MiniDebugInfo: a compressed symbol table inside the program. */
ElfFile *debug_file_embedded(const ElfFile *program);
