/* Everything that naming reads from an ELF file. */
#include "symbol/debug_file.h"
#include "symbol/demangle.h"
#include "symbol/dwarf_reader.h"
#include "symbol/plt.h"
#include "symbol/symtab.h"

#define QUERIES 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(ElfFile) file = elf_file_from_memory(g_memdup2(data, size), size);
	struct symbol_query queries[QUERIES] = {};
	struct source_frame frames[MAX_SOURCE_FRAMES];
	struct plt_entry entry;
	uint64_t end;

	if (!file)
		return 0;
	elf_file_free(debug_file_embedded(file));
	for (uint64_t i = 0; i < QUERIES; i++) {
		queries[i].address = 0x1000 + i * 16;
		elf_file_function_range(file, queries[i].address, &queries[i].function_start, &end);
		if (plt_find(file, queries[i].address, &entry))
			g_free(entry.target);
	}
	symtab_search(file, queries, QUERIES);

	g_autoptr(DwarfReader) dwarf = dwarf_reader_new(file, nullptr, true);

	for (size_t i = 0; i < QUERIES; i++) {
		if (dwarf)
			dwarf_reader_frames(dwarf, queries[i].address, frames);
		g_free(demangle(queries[i].name ?: ""));
		g_free(queries[i].name);
	}
	return 0;
}
