#include "binary/function_index.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#include "binary/go_table.h"
#include "binary/search.h"

#define X86_64_SP 7
#define ARM64_SP 31

struct fde {
	uint64_t start;
	uint64_t successor;
	bool has_lsda;
};

struct FunctionIndex {
	ElfFile *file;
	GArray *symbols; /* struct code_range, sorted */
	GArray *fdes;    /* struct fde, sorted */
	GArray *plts;    /* struct code_range */
	Dwarf_CFI *cfi;  /* or null */
	GoTable *go;     /* or null */
};

/* Assumes 32-bit relative addresses; any other encoding yields a start that no lookup asks for. */
static void list_fdes(FunctionIndex *index)
{
	GElf_Shdr section;

	if (!elf_file_find_section(index->file, ".eh_frame", &section))
		return;

	struct cursor records = elf_file_cursor(index->file, section.sh_addr);
	uint64_t address = section.sh_addr;

	records.left = MIN(records.left, section.sh_size);
	for (uint32_t length; (length = cursor_u32(&records)); address += sizeof(length) + length) {
		struct cursor record = cursor_at(cursor_take(&records, length), length, 0);
		uint32_t cie_distance = cursor_u32(&record);
		struct fde fde = { .start = address + 2 * sizeof(uint32_t) + cursor_s32(&record) };

		cursor_take(&record, sizeof(uint32_t)); /* the size of the code */
		fde.has_lsda = cursor_u8(&record);      /* the size of the augmentation data */
		if (!cie_distance || record.failed)
			continue;
		if (index->fdes->len)
			g_array_index(index->fdes, struct fde, index->fdes->len - 1).successor =
				fde.start;
		g_array_append_val(index->fdes, fde);
	}
	g_array_sort(index->fdes, compare_by_address);
}

static void list_plts(FunctionIndex *index)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	GElf_Shdr section;

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (!elf_file_find_section(index->file, names[i], &section))
			continue;

		struct code_range range = { section.sh_addr, section.sh_addr + section.sh_size };

		g_array_append_val(index->plts, range);
	}
}

FunctionIndex *function_index_new(ElfFile *file, GArray *symbols)
{
	FunctionIndex *index = g_new(FunctionIndex, 1);

	*index = (FunctionIndex){ .file = file,
		                  .symbols = symbols,
		                  .fdes = g_array_new(false, false, sizeof(struct fde)),
		                  .plts = g_array_new(false, false, sizeof(struct code_range)),
		                  .cfi = dwarf_getcfi_elf(elf_file_elf(file)),
		                  .go = go_table_new(file) };
	g_array_sort(symbols, compare_by_address);
	list_fdes(index);
	list_plts(index);
	return index;
}

void function_index_free(FunctionIndex *index)
{
	go_table_free(index->go);
	dwarf_cfi_end(index->cfi);
	g_array_unref(index->plts);
	g_array_unref(index->fdes);
	g_free(index);
}

bool function_index_find_range(FunctionIndex *index, uint64_t address, struct code_range *range)
{
	const struct code_range *symbol =
		search_floor(index->symbols->data, index->symbols->len, sizeof(*symbol), address);

	if (!symbol || address >= symbol->end)
		return elf_file_function_range(index->file, address, &range->start, &range->end);
	*range = *symbol;
	return true;
}

enum frame_state function_index_get_frame_state(FunctionIndex *index, uint64_t address)
{
	bool is_x86 = elf_file_header(index->file)->e_machine == EM_X86_64;
	g_autofree Dwarf_Frame *frame = nullptr;
	struct go_rule rule;
	size_t count;
	Dwarf_Op *cfa;

	if (index->go && go_table_rule(index->go, address, &rule))
		return rule.sp_delta ? FRAME_ALLOCATED : FRAME_EMPTY;
	if (dwarf_cfi_addrframe(index->cfi, address, &frame) != 0 ||
	    dwarf_frame_cfa(frame, &cfa, &count) != 0 || count == 0)
		return FRAME_UNKNOWN;
	return count == 1 && cfa->atom == DW_OP_bregx &&
	                       cfa->number == (is_x86 ? X86_64_SP : ARM64_SP) &&
	                       cfa->number2 == (is_x86 ? sizeof(uint64_t) : 0)
	               ? FRAME_EMPTY
	               : FRAME_ALLOCATED;
}

bool function_index_is_go(const FunctionIndex *index, uint64_t address)
{
	struct go_rule rule;

	return index->go && go_table_rule(index->go, address, &rule);
}

bool function_index_is_plt(const FunctionIndex *index, uint64_t address)
{
	for (unsigned i = 0; i < index->plts->len; i++) {
		const struct code_range *range = &g_array_index(index->plts, struct code_range, i);

		if (address >= range->start && address < range->end)
			return true;
	}
	return false;
}

static const struct fde *find_fde(const FunctionIndex *index, uint64_t start)
{
	const struct fde *fde =
		search_floor(index->fdes->data, index->fdes->len, sizeof(*fde), start);

	return fde && fde->start == start ? fde : nullptr;
}

bool function_index_has_landing_pads(const FunctionIndex *index, uint64_t start)
{
	const struct fde *fde = find_fde(index, start);

	/* A Go function that recovers from a panic resumes at a stub that no jump leads to. */
	return fde ? fde->has_lsda : function_index_is_go(index, start);
}

uint64_t function_index_get_successor(const FunctionIndex *index, uint64_t start)
{
	const struct fde *fde = find_fde(index, start);

	return fde ? fde->successor : 0;
}
