/* What the entries of a 64-bit file's procedure linkage tables call. They have no symbols. */
#pragma once

#include "binary/elf_file.h"

struct plt_entry {
	uint64_t start;
	/*
	 * The function's name, which the caller frees; or else the address of its ifunc resolver.
	 */
	char *target;
	uint64_t resolver;
};

/*
 * Decodes the entry around an address and follows its jump to a relocation, so the answer does not
 * depend on how a linker orders or sizes its entries. False if the address is not in one.
 */
bool plt_find(const ElfFile *file, uint64_t address, struct plt_entry *entry);
