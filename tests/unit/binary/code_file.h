/* An ELF file that holds only machine code, for the exit finder's unit tests and its fuzzer. */
#pragma once

#include "binary/function_index.h"

#define CODE_FILE_ADDRESS 0x1000

struct code_file {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	uint8_t code[];
};

static inline ElfFile *code_file_new(unsigned machine, const uint8_t *code, size_t size)
{
	struct code_file *file = g_malloc(sizeof(*file) + size);

	*file = (struct code_file){
		.header = { .e_ident = { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB,
		                         EV_CURRENT },
		            .e_machine = machine,
		            .e_phoff = offsetof(struct code_file, segment),
		            .e_phnum = 1 },
		.segment = { .p_type = PT_LOAD,
		             .p_flags = PF_X,
		             .p_offset = sizeof(*file),
		             .p_vaddr = CODE_FILE_ADDRESS,
		             .p_filesz = size,
		             .p_memsz = size },
	};
	memcpy(file->code, code, size);
	return elf_file_from_memory(file, sizeof(*file) + size);
}

/* Divides `size` bytes of code into a function of `first_size` bytes and, if any remain, another.
 */
static inline GArray *code_file_list_symbols(size_t size, size_t first_size)
{
	const struct code_range ranges[] = {
		{ CODE_FILE_ADDRESS, CODE_FILE_ADDRESS + first_size },
		{ CODE_FILE_ADDRESS + first_size, CODE_FILE_ADDRESS + size },
	};

	return g_array_append_vals(g_array_new(false, false, sizeof(*ranges)), ranges,
	                           first_size < size ? 2 : 1);
}
