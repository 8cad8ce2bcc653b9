#include "symbol/dwarf_reader.h"

#include <dwarf.h>

#include "binary/dwarf_file.h"
#include "binary/search.h"

#define MAX_NESTING 256
/* A linker moves the code that it discards to address 0 or 1, where it overlaps what is kept. */
#define LAST_DISCARDED_ADDRESS 1

/* Code that belongs to a unit or to a function. */
struct span {
	uint64_t start, end;
	Dwarf_Off die;
};

struct unit {
	GArray *functions;      /* of struct span, sorted */
	uint64_t discarded_end; /* below it, the line table also describes discarded code */
};

struct DwarfReader {
	Dwarf *dwarf, *shared;
	bool with_lines;
	GArray *unit_spans; /* of struct span, sorted */
	GHashTable *units;  /* a unit's offset -> struct unit, once it has been asked about */
	GStringChunk *strings;
};

static Dwarf *open_dwarf(ElfFile *file, bool with_lines)
{
	static const char *const sections[] = { ".debug_line",        ".debug_info",
		                                ".debug_abbrev",      ".debug_str",
		                                ".debug_addr",        ".debug_line_str",
		                                ".debug_ranges",      ".debug_rnglists",
		                                ".debug_str_offsets", nullptr };

	return dwarf_file_open(file, with_lines ? sections : sections + 1);
}

/* Returns the end of the discarded code, if any. */
static uint64_t add_spans(GArray *spans, Dwarf_Die *die)
{
	struct span span = { .die = dwarf_dieoffset(die) };
	uint64_t discarded_end = 0;
	Dwarf_Addr base;

	for (ptrdiff_t next = 0;
	     (next = dwarf_ranges(die, next, &base, &span.start, &span.end)) > 0;) {
		if (span.start <= LAST_DISCARDED_ADDRESS)
			discarded_end = MAX(discarded_end, span.end);
		else if (span.start < span.end)
			g_array_append_val(spans, span);
	}
	return discarded_end;
}

static const struct span *find_span(GArray *spans, uint64_t address)
{
	const struct span *span = search_floor(spans->data, spans->len, sizeof(*span), address);

	return span && address < span->end ? span : nullptr;
}

static void unit_free(void *data)
{
	struct unit *unit = data;

	g_array_unref(unit->functions);
	g_free(unit);
}

DwarfReader *dwarf_reader_new(ElfFile *file, ElfFile *shared, bool with_lines)
{
	Dwarf *dwarf = open_dwarf(file, with_lines);
	Dwarf_Die die;

	if (!dwarf)
		return nullptr;

	DwarfReader *reader = g_new(DwarfReader, 1);

	*reader =
		(DwarfReader){ .dwarf = dwarf,
		               .shared = shared ? open_dwarf(shared, with_lines) : nullptr,
		               .with_lines = with_lines,
		               .unit_spans = g_array_new(false, false, sizeof(struct span)),
		               .units = g_hash_table_new_full(nullptr, nullptr, nullptr, unit_free),
		               .strings = g_string_chunk_new(1024) };
	if (reader->shared)
		dwarf_setalt(dwarf, reader->shared);
	/* .debug_aranges would be quicker, but clang leaves it out. */
	for (Dwarf_CU *unit = nullptr;
	     !dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr);)
		add_spans(reader->unit_spans, &die);
	g_array_sort(reader->unit_spans, compare_by_address);
	return reader;
}

void dwarf_reader_free(DwarfReader *reader)
{
	if (!reader)
		return;
	g_string_chunk_free(reader->strings);
	g_hash_table_unref(reader->units);
	g_array_unref(reader->unit_spans);
	dwarf_end(reader->dwarf);
	dwarf_end(reader->shared);
	g_free(reader);
}

/* A function may be defined anywhere: in a namespace, a class, or another function's block. */
static void list_functions(struct unit *unit, Dwarf_Die *unit_die)
{
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(unit_die, &path[0]) == 0 ? 0 : -1;

	while (depth >= 0) {
		Dwarf_Die *die = &path[depth];
		int tag = dwarf_tag(die);

		if (tag == DW_TAG_subprogram) {
			uint64_t discarded_end = add_spans(unit->functions, die);

			unit->discarded_end = MAX(unit->discarded_end, discarded_end);
		}
		if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type &&
		    depth + 1 < MAX_NESTING && dwarf_child(die, &path[depth + 1]) == 0) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
			depth--;
	}
	g_array_sort(unit->functions, compare_by_address);
}

static const struct unit *get_unit(DwarfReader *reader, Dwarf_Die *die)
{
	struct unit *unit = g_hash_table_lookup(reader->units, die->addr);

	if (!unit) {
		unit = g_new0(struct unit, 1);
		unit->functions = g_array_new(false, false, sizeof(struct span));
		list_functions(unit, die);
		g_hash_table_insert(reader->units, die->addr, unit);
	}
	return unit;
}

/* Extends `chain`, which holds a function, with what is inlined at the address, outermost first. */
static size_t find_inlined(Dwarf_Die chain[MAX_SOURCE_FRAMES], uint64_t address)
{
	size_t count = 1;
	Dwarf_Die die;
	int status = dwarf_child(&chain[0], &die);

	while (status == 0 && count < MAX_SOURCE_FRAMES) {
		int tag = dwarf_tag(&die);

		if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block &&
		     tag != DW_TAG_try_block && tag != DW_TAG_catch_block) ||
		    dwarf_haspc(&die, address) != 1) {
			status = dwarf_siblingof(&die, &die);
			continue;
		}
		if (tag == DW_TAG_inlined_subroutine)
			chain[count++] = die;
		status = dwarf_child(&die, &die);
	}
	return count;
}

static const char *string_attribute(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* In C, a linkage name is an alias such as __GI_memcpy, and the plain name is the better one. */
static const char *function_name(Dwarf_Die *die)
{
	const char *linkage = string_attribute(die, DW_AT_linkage_name)
	                              ?: string_attribute(die, DW_AT_MIPS_linkage_name);

	if (linkage && (g_str_has_prefix(linkage, "_Z") || g_str_has_prefix(linkage, "_R")))
		return linkage;
	return string_attribute(die, DW_AT_name) ?: linkage;
}

static const char *whole_path(DwarfReader *reader, Dwarf_Die *unit, const char *file)
{
	const char *directory = string_attribute(unit, DW_AT_comp_dir);

	if (!file || !directory || g_path_is_absolute(file) || g_str_has_prefix(file, directory))
		return file;

	g_autofree char *path = g_build_filename(directory, file, nullptr);

	return g_string_chunk_insert(reader->strings, path);
}

static void place_call(DwarfReader *reader, Dwarf_Die *unit, Dwarf_Die *callee,
                       struct source_frame *caller)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(callee, DW_AT_call_line, &attribute), &number) == 0)
		caller->line = number;
	if (dwarf_formudata(dwarf_attr(callee, DW_AT_call_file, &attribute), &number) == 0 &&
	    dwarf_getsrcfiles(unit, &files, nullptr) == 0)
		caller->file =
			whole_path(reader, unit, dwarf_filesrc(files, number, nullptr, nullptr));
}

static void place_address(DwarfReader *reader, Dwarf_Die *unit, uint64_t address,
                          struct source_frame *frame)
{
	Dwarf_Line *line = dwarf_getsrc_die(unit, address);
	int number;

	if (line && dwarf_lineno(line, &number) == 0) {
		frame->file = whole_path(reader, unit, dwarf_linesrc(line, nullptr, nullptr));
		frame->line = number;
	}
}

size_t dwarf_reader_frames(DwarfReader *reader, uint64_t address,
                           struct source_frame frames[MAX_SOURCE_FRAMES])
{
	const struct span *span = find_span(reader->unit_spans, address);
	Dwarf_Die unit_die, chain[MAX_SOURCE_FRAMES];
	size_t count = 1;

	if (!span || !dwarf_offdie(reader->dwarf, span->die, &unit_die))
		return 0;

	const struct unit *unit = get_unit(reader, &unit_die);

	g_string_chunk_clear(reader->strings);
	frames[0] = (struct source_frame){};
	span = find_span(unit->functions, address);
	if (span && dwarf_offdie(reader->dwarf, span->die, &chain[0])) {
		count = find_inlined(chain, address);
		for (size_t i = 0; i < count; i++) {
			frames[i] = (struct source_frame){ function_name(&chain[count - 1 - i]) };
			if (i > 0 && reader->with_lines)
				place_call(reader, &unit_die, &chain[count - i], &frames[i]);
		}
	}
	if (reader->with_lines && address >= unit->discarded_end)
		place_address(reader, &unit_die, address, &frames[0]);
	return count;
}
