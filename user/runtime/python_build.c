#include "runtime/python_build.h"

#include "base/error.h"
#include "binary/search.h"

#define RELEASE_FINAL 0xf
#define MAX_SYMBOLS (1 << 20)
#define MAX_LOOP_SIZE (1 << 20)
#define LEAST_JUMPS_TO_COLD_PART 8

static const struct python_layout layout_3_11 = {
	.runtime_interpreters = 40,
	.interpreter_next = 0,
	.interpreter_threads = 16,
	.thread_next = 8,
	.thread_id = 160,
	.thread_frame = 56,
	.cframe_frame = 8,
	.frame_previous = 48,
	.frame_code = 32,
	.frame_instruction = 56,
	.frame_entry = 68,
	.code_file = 112,
	.code_name = 128,
	.code_lines = 136,
	.code_first_line = 72,
	.code_instructions = 184,
	.ascii_size = 48,
	.compact_size = 72,
	.has_cframe = true,
};

static const struct python_layout layout_3_12 = {
	.runtime_interpreters = 40,
	.interpreter_next = 0,
	.interpreter_threads = 72,
	.thread_next = 8,
	.thread_id = 144,
	.thread_frame = 56,
	.cframe_frame = 0,
	.frame_previous = 8,
	.frame_code = 0,
	.frame_instruction = 56,
	.frame_entry = 70,
	.code_file = 112,
	.code_name = 128,
	.code_lines = 136,
	.code_first_line = 68,
	.code_instructions = 192,
	.ascii_size = 40,
	.compact_size = 56,
	.has_cframe = true,
	.has_entry_frames = true,
};

/* From 3.13 on, _PyRuntime starts with a table of offsets. These are words of that table. */
#define TABLE_COOKIE "xdebugpy"
#define TABLE_VERSION 1
#define TABLE_FREE_THREADED 2
#define TABLE_WORDS 96

struct table_sections {
	int interpreter, thread, frame, code, unicode;
};

static const struct table_sections sections_3_13 = { 6, 19, 28, 34, 67 };
static const struct table_sections sections_3_14 = { 6, 22, 31, 39, 77 };

struct symbols {
	GElf_Sym runtime, version, loop, code_type, initialize;
};

static void note_symbol(struct symbols *symbols, const char *name, const GElf_Sym *symbol)
{
	if (strcmp(name, "_PyRuntime") == 0)
		symbols->runtime = *symbol;
	else if (strcmp(name, "Py_Version") == 0)
		symbols->version = *symbol;
	else if (strcmp(name, "_PyEval_EvalFrameDefault") == 0)
		symbols->loop = *symbol;
	else if (strcmp(name, "PyCode_Type") == 0)
		symbols->code_type = *symbol;
	else if (strcmp(name, "Py_InitializeEx") == 0)
		symbols->initialize = *symbol;
}

/* Extension modules need these symbols, so stripping leaves them. A static program has .symtab. */
static void find_symbols(const ElfFile *file, struct symbols *symbols)
{
	GElf_Shdr table, strings;

	if (!(elf_file_find_section(file, ".dynsym", &table) &&
	      elf_file_find_section(file, ".dynstr", &strings)) &&
	    !(elf_file_find_section(file, ".symtab", &table) &&
	      elf_file_find_section(file, ".strtab", &strings)))
		return;
	for (uint64_t i = 0; i < MIN(table.sh_size / sizeof(GElf_Sym), MAX_SYMBOLS); i++) {
		GElf_Sym symbol;
		char name[32] = "";

		memcpy(&symbol,
		       elf_file_view(file, table.sh_offset + i * sizeof(symbol), sizeof(symbol)),
		       sizeof(symbol));
		if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= strings.sh_size)
			continue;

		size_t size = MIN(sizeof(name) - 1, strings.sh_size - symbol.st_name);

		memcpy(name, elf_file_view(file, strings.sh_offset + symbol.st_name, size), size);
		note_symbol(symbols, name, &symbol);
	}
}

bool python_is_named(const char *path)
{
	const char *name = strrchr(path, '/');

	return name && (g_str_has_prefix(name, "/python") || g_str_has_prefix(name, "/libpython"));
}

bool python_is_interpreter(const ElfFile *file, const char *path)
{
	struct symbols symbols = {};
	GElf_Shdr section;

	if (elf_file_find_section(file, ".PyRuntime", &section))
		return true;
	/* Before 3.10 there was no such section. */
	if (python_is_named(path) && elf_file_header(file)->e_ident[EI_CLASS] == ELFCLASS64)
		find_symbols(file, &symbols);
	return symbols.initialize.st_value;
}

static uint64_t word_at(const ElfFile *file, uint64_t address)
{
	struct cursor cursor = elf_file_cursor(file, address);

	return cursor_u64(&cursor);
}

static bool read_table(const ElfFile *file, uint64_t address, uint64_t version,
                       const struct table_sections *at, struct python_layout *layout)
{
	uint64_t words[TABLE_WORDS];

	for (size_t i = 0; i < TABLE_WORDS; i++)
		words[i] = word_at(file, address + i * sizeof(*words));
	*layout = (struct python_layout){
		.runtime_interpreters = words[5],
		.interpreter_next = words[at->interpreter + 2],
		.interpreter_threads = words[at->interpreter + 3],
		.thread_next = words[at->thread + 2],
		.thread_frame = words[at->thread + 4],
		.thread_id = words[at->thread + 6],
		.frame_previous = words[at->frame + 1],
		.frame_code = words[at->frame + 2],
		.frame_instruction = words[at->frame + 3],
		.frame_entry = words[at->frame + 5],
		.code_file = words[at->code + 1],
		.code_name = words[at->code + 3],
		.code_lines = words[at->code + 4],
		.code_first_line = words[at->code + 5],
		.code_instructions = words[at->code + 9],
		.ascii_size = words[at->unicode + 3],
		.compact_size = words[at->unicode + 3] + 2 * sizeof(uint64_t),
		.has_entry_frames = true,
	};
	return memcmp(words, TABLE_COOKIE, sizeof(*words)) == 0 &&
	       words[TABLE_VERSION] == version && !words[TABLE_FREE_THREADED];
}

static bool read_layout(const ElfFile *file, const struct symbols *symbols, uint64_t version,
                        struct python_layout *layout)
{
	switch (version >> 16) {
	case 0x30b:
		*layout = layout_3_11;
		return true;
	case 0x30c:
		*layout = layout_3_12;
		return true;
	case 0x30d:
		return read_table(file, symbols->runtime.st_value, version, &sections_3_13, layout);
	case 0x30e:
		return read_table(file, symbols->runtime.st_value, version, &sections_3_14, layout);
	default:
		return false;
	}
}

/* Options such as --with-trace-refs change the size of every object. */
static bool has_usual_objects(const ElfFile *file, const struct symbols *symbols,
                              const struct python_layout *layout)
{
	return word_at(file, symbols->code_type.st_value + PYTHON_TYPE_BASIC_SIZE) ==
	               layout->code_instructions &&
	       symbols->loop.st_size && symbols->loop.st_size <= MAX_LOOP_SIZE;
}

/*
 * Stripping takes the name of the loop's cold part, but it is where nearly all of the loop's
 * conditional jumps that leave it go. Bytes that only look like a jump go anywhere.
 */
static uint64_t find_cold_part(ElfFile *file, const GElf_Sym *loop)
{
	struct cursor all = elf_file_cursor(file, loop->st_value);
	const uint8_t *code = cursor_take(&all, loop->st_size);
	g_autoptr(GArray) targets = g_array_new(false, false, sizeof(uint64_t));
	uint64_t start, end;

	if (!code || elf_file_header(file)->e_machine != EM_X86_64)
		return 0;
	for (uint64_t i = 0; i + 6 <= loop->st_size; i++) {
		if (code[i] != 0x0f || code[i + 1] >> 4 != 8)
			continue;

		struct cursor distance = cursor_at(code, loop->st_size, i + 2);
		uint64_t target = loop->st_value + i + 6 + cursor_s32(&distance);

		if (target - loop->st_value >= loop->st_size &&
		    elf_file_function_range(file, target, &start, &end))
			g_array_append_val(targets, start);
	}
	if (targets->len < LEAST_JUMPS_TO_COLD_PART)
		return 0;
	g_array_sort(targets, compare_by_address);
	start = g_array_index(targets, uint64_t, targets->len / 4);
	return start == g_array_index(targets, uint64_t, targets->len * 3 / 4) ? start : 0;
}

static void find_loop(ElfFile *file, const GElf_Sym *loop, struct python_build *build)
{
	uint64_t start, end;

	if (elf_file_address_to_offset(file, loop->st_value, &build->loop[0].start))
		build->loop[0].end = build->loop[0].start + loop->st_size;
	if (elf_file_function_range(file, find_cold_part(file, loop), &start, &end) &&
	    elf_file_address_to_offset(file, start, &build->loop[1].start))
		build->loop[1].end = build->loop[1].start + end - start;
}

bool python_build_read(ElfFile *file, struct python_build *build, GError **error)
{
	struct symbols symbols = {};

	*build = (struct python_build){};
	if (elf_file_header(file)->e_ident[EI_CLASS] != ELFCLASS64)
		return fail(error, "a 32-bit Python");
	find_symbols(file, &symbols);
	if (!symbols.initialize.st_value)
		return fail(error, "a Python with no symbols");
	if (!symbols.version.st_value || !symbols.runtime.st_value)
		return fail(error, "a Python older than 3.11");

	uint64_t version = word_at(file, symbols.version.st_value);

	if ((version >> 4 & 0xf) != RELEASE_FINAL ||
	    !read_layout(file, &symbols, version, &build->layout) ||
	    !has_usual_objects(file, &symbols, &build->layout))
		return fail(error, "an unknown version or build of Python (%d.%d.%d)",
		            (uint8_t)(version >> 24), (uint8_t)(version >> 16),
		            (uint8_t)(version >> 8));
	build->runtime_from_loop = symbols.runtime.st_value - symbols.loop.st_value;
	find_loop(file, &symbols.loop, build);
	return true;
}

bool python_build_is_in_loop(const struct python_build *build, uint64_t offset)
{
	return (offset >= build->loop[0].start && offset < build->loop[0].end) ||
	       (offset >= build->loop[1].start && offset < build->loop[1].end);
}
