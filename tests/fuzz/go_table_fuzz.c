/* The input becomes the function table of a program that holds nothing else. */
#include <stdlib.h>

#include "binary/go_table.h"

#define SECTION_NAMES "\0.noptrdata"
#define HEADER_SIZE 72

struct program {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[3];
	char names[16];
	uint64_t module[41];
	uint8_t table[];
};

static ElfFile *wrap(const uint8_t *table, size_t table_size)
{
	size_t size = sizeof(struct program) + table_size;
	struct program *program = g_malloc(size);

	*program = (struct program){
		.header = { .e_ident = { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB,
		                         EV_CURRENT },
		            .e_phoff = offsetof(struct program, segment),
		            .e_shoff = offsetof(struct program, sections),
		            .e_phnum = 1,
		            .e_shnum = 3,
		            .e_shstrndx = 1 },
		.segment = { .p_type = PT_LOAD, .p_filesz = size },
		.sections[1] = { .sh_type = SHT_STRTAB,
		                 .sh_offset = offsetof(struct program, names),
		                 .sh_size = sizeof(program->names) },
		.sections[2] = { .sh_name = 1,
		                 .sh_type = SHT_PROGBITS,
		                 .sh_offset = offsetof(struct program, module),
		                 .sh_size = sizeof(program->module) },
		.names = SECTION_NAMES,
		.module = { sizeof(*program), sizeof(*program) + HEADER_SIZE },
	};
	memcpy(program->table, table, table_size);
	return elf_file_from_memory(program, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(ElfFile) file = wrap(data, size);
	g_autoptr(GoTable) table = go_table_new(file);
	struct source_frame frames[MAX_SOURCE_FRAMES];
	struct go_rule rule;

	for (uint64_t address = 0; table && address < 256; address += 15) {
		if (go_table_rule(table, address, &rule) &&
		    (address < rule.start || address >= rule.end))
			abort();
		go_table_frames(table, address, frames);
	}
	return 0;
}
