#include "binary/eh_frame.h"

#include <dwarf.h>

#include "binary/search.h"

/* What every linker writes: version 1, then the encodings of the pointer, count and table. */
static const uint8_t usual_header[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
	                                DW_EH_PE_datarel | DW_EH_PE_sdata4 };

#define TABLE_ENTRY_SIZE 8

struct function {
	uint64_t start, end;
};

struct EhFrame {
	const ElfFile *file;
	/* The sorted table of .eh_frame_hdr, whose entries are relative to `base`. */
	const uint8_t *table;
	uint64_t base, count;
	/* Without one, as in a static program: every struct function, sorted. */
	GArray *functions;
};

static bool find_table(EhFrame *frames)
{
	const ElfFile *file = frames->file;
	GElf_Phdr segment;

	for (int i = 0; i < elf_file_header(file)->e_phnum; i++) {
		if (!gelf_getphdr(elf_file_elf(file), i, &segment) ||
		    segment.p_type != PT_GNU_EH_FRAME)
			continue;

		struct cursor cursor = elf_file_cursor(file, segment.p_vaddr);
		const void *header = cursor_take(&cursor, sizeof(usual_header) + sizeof(int32_t));

		if (!header || memcmp(header, usual_header, sizeof(usual_header)) != 0)
			return false;
		frames->base = segment.p_vaddr;
		frames->count = cursor_u32(&cursor);
		frames->table = cursor_take(&cursor, frames->count * TABLE_ENTRY_SIZE);
		break;
	}
	return frames->table;
}

/* Whether a CIE's functions give their start as a 32-bit distance, as compilers' do. */
static bool has_usual_encoding(const ElfFile *file, uint64_t cie)
{
	struct cursor cursor = elf_file_cursor(file, cie);
	uint8_t letter, last = 0;

	cursor_take(&cursor, 9); /* length, ID and version */
	if (cursor_u8(&cursor) != 'z')
		return false;
	/* Of the letters that have data, R comes last. */
	for (int i = 0; i < 8 && (letter = cursor_u8(&cursor)); i++)
		last = strchr("LPR", letter) ? letter : last;
	for (int i = 0; i < 3; i++) /* the alignment factors and the return address's column */
		cursor_varint(&cursor);
	cursor_take(&cursor, cursor_varint(&cursor) - UINT64_C(1));
	return last == 'R' && cursor_u8(&cursor) == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

static bool read_fde(const ElfFile *file, uint64_t fde, struct function *function)
{
	struct cursor cursor = elf_file_cursor(file, fde + 4);
	uint32_t cie_distance = cursor_u32(&cursor);

	function->start = fde + 8 + cursor_s32(&cursor);
	function->end = function->start + cursor_u32(&cursor);
	return !cursor.failed && cie_distance && has_usual_encoding(file, fde + 4 - cie_distance);
}

static void list_functions(EhFrame *frames)
{
	GElf_Shdr section;
	struct function function;

	frames->functions = g_array_new(false, false, sizeof(function));
	if (!elf_file_find_section(frames->file, ".eh_frame", &section))
		return;
	for (uint64_t offset = 0; offset < section.sh_size;) {
		struct cursor cursor = elf_file_cursor(frames->file, section.sh_addr + offset);
		uint64_t length = cursor_u32(&cursor);

		if (!length)
			break;
		if (read_fde(frames->file, section.sh_addr + offset, &function) &&
		    function.end > function.start)
			g_array_append_val(frames->functions, function);
		offset += sizeof(uint32_t) + length;
	}
	g_array_sort(frames->functions, compare_by_address);
}

EhFrame *eh_frame_new(const ElfFile *file)
{
	EhFrame *frames = g_new0(EhFrame, 1);

	frames->file = file;
	if (!find_table(frames))
		list_functions(frames);
	return frames;
}

void eh_frame_free(EhFrame *frames)
{
	if (frames && frames->functions)
		g_array_unref(frames->functions);
	g_free(frames);
}

/* Field 0 of an entry is where its function starts, and field 1 where its FDE is. */
static uint64_t table_field(const EhFrame *frames, uint64_t entry, size_t field)
{
	struct cursor cursor = cursor_at(frames->table + entry * TABLE_ENTRY_SIZE, TABLE_ENTRY_SIZE,
	                                 field * sizeof(int32_t));

	return frames->base + cursor_s32(&cursor);
}

static uint64_t first_entry_after(const EhFrame *frames, uint64_t address)
{
	uint64_t low = 0, high = frames->count;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (table_field(frames, middle, 0) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool search_table(const EhFrame *frames, uint64_t address, struct function *function)
{
	uint64_t next = first_entry_after(frames, address);

	return next && read_fde(frames->file, table_field(frames, next - 1, 1), function);
}

uint64_t eh_frame_next_function(const EhFrame *frames, uint64_t address)
{
	if (!frames->table)
		return 0;

	uint64_t next = first_entry_after(frames, address);

	return next < frames->count ? table_field(frames, next, 0) : UINT64_MAX;
}

bool eh_frame_function_range(const EhFrame *frames, uint64_t address, uint64_t *start,
                             uint64_t *end)
{
	struct function from_table;
	const struct function *function = nullptr;

	if (frames->functions)
		function = search_floor(frames->functions->data, frames->functions->len,
		                        sizeof(*function), address);
	else if (search_table(frames, address, &from_table))
		function = &from_table;
	if (!function || address < function->start || address >= function->end)
		return false;
	*start = function->start;
	*end = function->end;
	return true;
}
