/* The program or library that a user-space probe names. */
#pragma once

#include <gelf.h>
#include <glib.h>

typedef struct ProbedFile {
	char *path; /* absolute */
	int fd;
	Elf *elf;
} ProbedFile;

struct probed_symbol {
	const char *name; /* owned by the file */
	uint64_t address, size;
	unsigned type; /* STT_* */
};

/* Opens a path, a program on PATH, or a library such as "libc". */
ProbedFile *probed_file_open(const char *name, GError **error);
void probed_file_free(ProbedFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProbedFile, probed_file_free)

/* The symbols that it defines (struct probed_symbol), less superseded versions. To be freed. */
GArray *probed_file_symbols(const ProbedFile *file);

/* The section of this name, or null. */
Elf_Scn *probed_file_section(const ProbedFile *file, const char *name);

/* Where in the file an address is, or 0 if it is not there. */
uint64_t probed_file_offset(const ProbedFile *file, uint64_t address);
