/* The layouts are those of Go's runtime/symtab.go and runtime/runtime2.go. */
#include "binary/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* Words of runtime.moduledata. */
#define MODULE_HEADER 0
#define MODULE_NAMES 1 /* a slice: address, length, capacity */
#define MODULE_TEXT 22
#define MODULE_FUNCDATA_1_18 38
#define MODULE_FUNCDATA_1_20 40
#define MODULE_WORDS 41

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

#define MAX_SEARCHED_BYTES (256 << 20)
#define MAX_NAME_LENGTH 4096

struct GoTable {
	const ElfFile *file;
	const uint8_t *bytes;
	uint64_t size;
	bool is_1_20;
	uint8_t instruction_size;
	uint64_t text, funcdata, function_count;
	uint64_t names, units, files, values, functions; /* the offsets of the parts */
	GStringChunk *strings;
};

struct function {
	uint64_t start, end;
	uint32_t name, sp_values, file_values, line_values, unit;
	uint8_t flags;
	uint32_t inline_values, inline_tree; /* inline_values is 0 if nothing is inlined */
};

/* A value that holds for a range of instructions. */
struct run {
	uint64_t start, end;
	int32_t value;
};

static struct cursor table_cursor(const GoTable *table, uint64_t offset)
{
	return cursor_at(table->bytes, table->size, offset);
}

static uint32_t word_at(const GoTable *table, uint64_t offset)
{
	struct cursor cursor = table_cursor(table, offset);

	return cursor_u32(&cursor);
}

static bool read_header(GoTable *table, const uint64_t module[MODULE_WORDS])
{
	table->bytes = elf_file_view_address(table->file, module[MODULE_HEADER], &table->size);

	struct cursor cursor = table_cursor(table, 0);
	uint32_t magic = cursor_u32(&cursor);

	cursor_take(&cursor, 2);
	table->instruction_size = cursor_u8(&cursor);
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || cursor_u8(&cursor) != sizeof(uint64_t))
		return false;
	table->is_1_20 = magic == MAGIC_1_20;
	table->function_count = cursor_u64(&cursor);
	cursor_take(&cursor, 16); /* the number of files, and a text start that 1.26 leaves out */
	table->names = cursor_u64(&cursor);
	table->units = cursor_u64(&cursor);
	table->files = cursor_u64(&cursor);
	table->values = cursor_u64(&cursor);
	table->functions = cursor_u64(&cursor);
	table->text = module[MODULE_TEXT];
	table->funcdata = module[table->is_1_20 ? MODULE_FUNCDATA_1_20 : MODULE_FUNCDATA_1_18];
	return !cursor.failed && table->instruction_size &&
	       module[MODULE_NAMES] == module[MODULE_HEADER] + table->names;
}

/*
 * The table's own section is gone from a position-independent program, but the module's record,
 * which points to the table, is always in the same data section.
 */
static bool find_module(GoTable *table, const char *section_name)
{
	uint64_t module[MODULE_WORDS];
	GElf_Shdr section;

	if (!elf_file_find_section(table->file, section_name, &section))
		return false;

	const uint8_t *data = elf_file_view(table->file, section.sh_offset, section.sh_size);
	uint64_t size = MIN(section.sh_size, MAX_SEARCHED_BYTES);

	for (uint64_t offset = 0; offset + sizeof(module) <= size; offset += sizeof(uint64_t)) {
		memcpy(module, data + offset, 2 * sizeof(uint64_t));
		if (!module[MODULE_HEADER] || module[MODULE_NAMES] - module[MODULE_HEADER] > 256)
			continue;
		memcpy(module, data + offset, sizeof(module));
		if (read_header(table, module))
			return true;
	}
	return false;
}

GoTable *go_table_new(const ElfFile *file)
{
	GoTable table = { .file = file };

	if (!find_module(&table, ".go.module") && !find_module(&table, ".noptrdata"))
		return nullptr;
	table.strings = g_string_chunk_new(MAX_NAME_LENGTH);
	return g_memdup2(&table, sizeof(table));
}

void go_table_free(GoTable *table)
{
	if (table)
		g_string_chunk_free(table->strings);
	g_free(table);
}

static bool read_function(const GoTable *table, uint64_t offset, struct function *function)
{
	struct cursor cursor = table_cursor(table, offset);
	uint64_t entry = table->text + cursor_u32(&cursor);

	function->name = cursor_u32(&cursor);
	cursor_take(&cursor, 8); /* args and deferreturn */
	function->sp_values = cursor_u32(&cursor);
	function->file_values = cursor_u32(&cursor);
	function->line_values = cursor_u32(&cursor);

	uint64_t pcdata_count = cursor_u32(&cursor);

	function->unit = cursor_u32(&cursor);
	cursor_take(&cursor, table->is_1_20 ? 5 : 1); /* startLine and funcID */
	function->flags = cursor_u8(&cursor);
	cursor_take(&cursor, 1);

	uint8_t funcdata_count = cursor_u8(&cursor);
	uint64_t pcdata = table->size - cursor.left;

	function->inline_values = function->inline_tree = 0;
	if (pcdata_count > PCDATA_INLINE_INDEX && funcdata_count > FUNCDATA_INLINE_TREE) {
		function->inline_values =
			word_at(table, pcdata + sizeof(uint32_t) * PCDATA_INLINE_INDEX);
		function->inline_tree = word_at(
			table, pcdata + sizeof(uint32_t) * (pcdata_count + FUNCDATA_INLINE_TREE));
	}
	return !cursor.failed && entry == function->start;
}

static bool find_function(const GoTable *table, uint64_t address, struct function *function)
{
	uint64_t low = 0, high = table->function_count;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		uint64_t entry = table->functions + middle * 8;

		function->start = table->text + word_at(table, entry);
		function->end = table->text + word_at(table, entry + 8);
		if (address < function->start)
			high = middle;
		else if (address >= function->end)
			low = middle + 1;
		else
			return read_function(table, table->functions + word_at(table, entry + 4),
			                     function);
	}
	return false;
}

/* A table of values is pairs of varints: a zigzag change of the value, and a distance. */
static bool find_run(const GoTable *table, const struct function *function, uint32_t values,
                     uint64_t address, struct run *run)
{
	struct cursor cursor = table_cursor(table, table->values + values);
	uint32_t value = -1;

	run->end = function->start;
	while (values) {
		uint32_t change = cursor_varint(&cursor);

		if (!change && run->end != function->start)
			break;
		value += (change >> 1) ^ -(change & 1);
		run->value = (int32_t)value;
		run->start = run->end;
		run->end += (uint64_t)cursor_varint(&cursor) * table->instruction_size;
		if (cursor.failed || run->end == run->start)
			break;
		if (address < run->end)
			return run->value >= 0;
	}
	return false;
}

/* These leave a goroutine for good. It may be running elsewhere while their callees still do. */
static bool abandons_stack(const GoTable *table, const struct function *function)
{
	static const char *const names[] = { "runtime.mcall", "runtime.morestack", "runtime.clone",
		                             "gogo" };
	struct cursor name = table_cursor(table, table->names + function->name);

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (name.left > strlen(names[i]) &&
		    memcmp(name.next, names[i], strlen(names[i]) + 1) == 0)
			return true;
	}
	return false;
}

bool go_table_rule(const GoTable *table, uint64_t address, struct go_rule *rule)
{
	struct function function;
	struct run run;

	if (!find_function(table, address, &function) ||
	    !find_run(table, &function, function.sp_values, address, &run))
		return false;
	*rule = (struct go_rule){ .start = run.start,
		                  .end = MIN(run.end, function.end),
		                  .sp_delta = run.value,
		                  .is_root = (function.flags & FLAG_TOP_FRAME) ||
		                             abandons_stack(table, &function),
		                  .switches_stack = function.flags & FLAG_WRITES_SP };
	return true;
}

/* A copy of the string that begins, right after another's end, at an offset in a part. */
static const char *string_at(GoTable *table, uint64_t part, uint32_t offset)
{
	struct cursor cursor = table_cursor(table, part + offset - 1);

	if ((cursor_u8(&cursor) && offset) || cursor.failed || !cursor.left || !*cursor.next)
		return nullptr;

	const char *text = (const char *)cursor.next;

	return g_string_chunk_insert_len(table->strings, text,
	                                 (gssize)strnlen(text, MIN(cursor.left, MAX_NAME_LENGTH)));
}

static struct source_frame describe(GoTable *table, const struct function *function, uint32_t name,
                                    uint64_t address)
{
	struct source_frame frame = { .function = string_at(table, table->names, name) };
	struct run run;

	if (find_run(table, function, function->file_values, address, &run)) {
		uint64_t index = (uint64_t)function->unit + run.value;

		frame.file =
			string_at(table, table->files, word_at(table, table->units + 4 * index));
	}
	if (find_run(table, function, function->line_values, address, &run))
		frame.line = run.value;
	return frame;
}

/*
 * Moves `address` to the call of each inlined function in turn. False if the tree makes no sense.
 */
static bool add_inlined(GoTable *table, const struct function *function, uint64_t *address,
                        struct source_frame *frames, size_t *count)
{
	uint64_t entry_size = table->is_1_20 ? 16 : 20, name_offset = table->is_1_20 ? 4 : 12;
	int32_t child = INT32_MAX;
	struct run index;

	while (find_run(table, function, function->inline_values, *address, &index)) {
		struct cursor call = elf_file_cursor(
			table->file, table->funcdata + function->inline_tree +
					     index.value * entry_size + name_offset);

		if (index.value >= child || *count == MAX_SOURCE_FRAMES - 1)
			return false;
		child = index.value;
		frames[*count] = describe(table, function, cursor_u32(&call), *address);
		*address = function->start + cursor_u32(&call);
		if (call.failed || !frames[(*count)++].function || *address >= function->end)
			return false;
	}
	return true;
}

size_t go_table_frames(GoTable *table, uint64_t address,
                       struct source_frame frames[MAX_SOURCE_FRAMES])
{
	struct function function;
	struct run run;
	size_t count = 0;

	/* A function's entry also spans whatever follows it, up to the next Go function. */
	if (!find_function(table, address, &function) ||
	    !find_run(table, &function, function.sp_values, address, &run))
		return 0;
	g_string_chunk_clear(table->strings);
	if (add_inlined(table, &function, &address, frames, &count)) {
		frames[count] = describe(table, &function, function.name, address);
	} else {
		count = 0;
		frames[0] = (struct source_frame){ string_at(table, table->names, function.name) };
	}
	return frames[count].function ? count + 1 : 0;
}
