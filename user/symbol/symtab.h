/*
 * Names from ELF symbol tables. A table is streamed past a batch of addresses and never indexed, so
 * memory follows the addresses and not the file.
 */
#pragma once

#include "binary/elf_file.h"

struct symbol_query {
	uint64_t address;
	/* Where .eh_frame says its function starts; if it does not say, the address itself. */
	uint64_t function_start;
	bool is_in_eh_frame;
	/* The address is an ifunc resolver's, and the name wanted is the one that callers use. */
	bool wants_ifunc;
	uint64_t offset; /* for the caller's use */

	/* The best symbol so far. Start with zeros; the caller frees the name. */
	char *name;
	uint64_t start;
	unsigned int rank;
};

/*
 * Improves the answers to queries, which are sorted by address, from the file's .symtab and
 * .dynsym. A symbol names only what it is known to cover, never what merely follows it.
 */
void symtab_search(const ElfFile *file, struct symbol_query *queries, size_t count);

/* The name, without its version, of the symbol at an index of the table in a section; or null. */
char *symtab_name(const ElfFile *file, size_t section, uint64_t index);
