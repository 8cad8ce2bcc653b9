/*
 * The input is an architecture, the size of a first function, and the code of two functions. No
 * site may lie outside the code or inside another site's instruction.
 */
#include <stdlib.h>

#include "../unit/binary/code_file.h"
#include "binary/disassembler.h"
#include "binary/function_exits.h"
#include "binary/go_prologue.h"

static void check_site(Disassembler *disassembler, const uint8_t *code, size_t size,
                       const GArray *sites, unsigned index)
{
	const struct call_site *site = &g_array_index(sites, struct call_site, index);
	uint64_t offset = site->address - CODE_FILE_ADDRESS;
	struct instruction instruction;

	if (offset >= size ||
	    !disassembler_decode(disassembler, code + offset, size - offset, site->address,
	                         &instruction) ||
	    (site->kind == CALL_SITE_RETURN && instruction.kind != INSTRUCTION_RETURN) ||
	    (site->kind == CALL_SITE_ESCAPE && instruction.kind != INSTRUCTION_JUMP) ||
	    index + site->continuation_offset + site->continuation_count > sites->len)
		abort();
	for (unsigned i = 0; i < sites->len; i++) {
		uint64_t distance =
			g_array_index(sites, struct call_site, i).address - site->address;

		if (distance && distance < instruction.size)
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 3)
		return 0;

	unsigned machine = data[0] % 2 ? EM_AARCH64 : EM_X86_64;
	const uint8_t *code = data + 2;
	size_t code_size = size - 2;
	g_autoptr(ElfFile) file = code_file_new(machine, code, code_size);
	g_autoptr(GArray) symbols = code_file_list_symbols(code_size, 1 + data[1] % code_size);
	g_autoptr(Disassembler) disassembler = disassembler_new(machine, nullptr);
	g_autoptr(ExitFinder) finder = exit_finder_new(file, symbols, nullptr);
	g_autoptr(GArray) sites =
		exit_finder_list_sites(finder, CODE_FILE_ADDRESS, nullptr, nullptr);

	for (unsigned i = 0; sites && i < sites->len; i++)
		check_site(disassembler, code, code_size, sites, i);
	if (go_prologue_skip_stack_check(file, CODE_FILE_ADDRESS) > CODE_FILE_ADDRESS + code_size)
		abort();
	return 0;
}
