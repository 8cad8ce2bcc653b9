#include "symbol/image_names.h"

#include <errno.h>
#include <inttypes.h>

#include "binary/io_helper.h"
#include "binary/search.h"
#include "symbol/debug_file.h"
#include "symbol/demangle.h"
#include "symbol/dwarf_reader.h"
#include "symbol/plt.h"
#include "symbol/symtab.h"

/* The pages that look-ups touch are given back this often, so a huge file never sits in memory. */
#define LOOKUPS_PER_RELEASE 256

struct ImageNames {
	Image *image; /* which owns us */
	GHashTable *places;
	GHashTable *readable; /* a symbol -> how it is shown; both are among `strings` */
	GStringChunk *strings;
	char *build_id;
	enum name_gap gap;
	bool was_opened;

	/* Each may be null. */
	ElfFile *program, *debug, *shared, *embedded;
	GoTable *go;
	DwarfReader *dwarf;
};

static void forget_files(ImageNames *names)
{
	g_clear_pointer(&names->dwarf, dwarf_reader_free);
	g_clear_pointer(&names->go, go_table_free);
	g_clear_pointer(&names->embedded, elf_file_free);
	g_clear_pointer(&names->shared, elf_file_free);
	g_clear_pointer(&names->debug, elf_file_free);
	g_clear_pointer(&names->program, elf_file_free);
}

static void image_names_free(void *data)
{
	ImageNames *names = data;

	forget_files(names);
	g_hash_table_unref(names->places);
	g_hash_table_unref(names->readable);
	g_string_chunk_free(names->strings);
	g_free(names->build_id);
	g_free(names);
}

ImageNames *image_names_of(Image *image)
{
	ImageNames *names = image_attached(image, IMAGE_SLOT_NAMES);

	if (names)
		return names;
	names = g_new(ImageNames, 1);
	*names = (ImageNames){ .image = image,
		               .places = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
		                                               nullptr),
		               .readable = g_hash_table_new(g_str_hash, g_str_equal),
		               .strings = g_string_chunk_new(4096),
		               .gap = GAP_UNREACHABLE };
	image_attach(image, IMAGE_SLOT_NAMES, names, image_names_free);
	return names;
}

enum name_gap name_gap_from_error(int error, enum name_gap fallback)
{
	if (error == EMFILE)
		return GAP_DESCRIPTOR_LIMIT;
	if (error == EFBIG)
		return GAP_TOO_LARGE_TO_COPY;
	return error ? GAP_TIMED_OUT : fallback;
}

static void open_debug_information(ImageNames *names, const struct naming *naming)
{
	struct debug_search search = { .directories = naming->debug_directories,
		                       .debuginfod = naming->debuginfod,
		                       .root = image_root(names->image),
		                       .path = image_path(names->image) };
	bool wants_dwarf = naming->inlined || naming->lines;
	GElf_Shdr section;

	io_helper_take_error();
	if (!elf_file_find_section(names->program, ".symtab", &section) ||
	    !elf_file_has_dwarf(names->program))
		names->debug = debug_file_find(&search, names->program);
	if (!names->debug)
		names->embedded = debug_file_embedded(names->program);
	names->gap = GAP_STRIPPED;
	if (!names->debug)
		names->gap = name_gap_from_error(io_helper_take_error(),
		                                 search.saw_mismatch ? GAP_DEBUG_FILE_MISMATCH
		                                                     : GAP_STRIPPED);

	ElfFile *source = names->debug ?: names->program;

	/* Go's own table says all that its DWARF does, and is not compressed. */
	if (wants_dwarf && !names->go && elf_file_has_dwarf(source)) {
		names->shared = debug_file_find_shared(&search, source);
		names->dwarf = dwarf_reader_new(source, names->shared, naming->lines);
	}
}

static void open_files(ImageNames *names, const struct naming *naming)
{
	image_wait_until_opened(names->image);
	names->program = image_new_file(names->image);
	if (!names->program) {
		names->gap = name_gap_from_error(image_get_error(names->image), GAP_UNREACHABLE);
		return;
	}
	names->was_opened = true;
	/* What was asked while the file was out of reach deserves another try. */
	g_hash_table_remove_all(names->places);
	if (elf_file_build_id(names->program)->size && image_is_intact(names->image))
		names->build_id = build_id_format(elf_file_build_id(names->program));
	names->go = go_table_new(names->program);
	open_debug_information(names, naming);
}

static void search_symbols(const ImageNames *names, struct symbol_query *queries, size_t count)
{
	const ElfFile *files[] = { names->program, names->debug, names->embedded };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		if (files[i])
			symtab_search(files[i], queries, count);
	}
}

static const char *keep(ImageNames *names, const char *text)
{
	return text ? g_string_chunk_insert_const(names->strings, text) : nullptr;
}

static const char *keep_readable(ImageNames *names, const struct naming *naming, const char *symbol)
{
	if (!naming->demangle)
		return keep(names, symbol);

	char *name = g_hash_table_lookup(names->readable, symbol);

	if (!name) {
		g_autofree char *demangled = demangle(symbol);

		name = g_string_chunk_insert(names->strings, demangled);
		g_hash_table_insert(names->readable, g_string_chunk_insert(names->strings, symbol),
		                    name);
	}
	return name;
}

/* The functions' names must have been kept. */
static void add_place(ImageNames *names, uint64_t offset, const struct source_frame *frames,
                      size_t count, bool is_named)
{
	struct place *place = g_malloc(sizeof(*place) + count * sizeof(*frames));

	*place = (struct place){ .offset = offset, .is_named = is_named, .count = count };
	for (size_t i = 0; i < count; i++)
		place->frames[i] =
			(struct source_frame){ frames[i].function, keep(names, frames[i].file),
			                       frames[i].line };
	g_hash_table_add(names->places, place);
}

static void add_unnamed(ImageNames *names, uint64_t offset, uint64_t shown_offset)
{
	g_autofree char *file = g_path_get_basename(image_path(names->image));
	g_autofree char *name = g_strdup_printf("%s+0x%" PRIx64, file, shown_offset);

	add_place(names, offset, &(struct source_frame){ keep(names, name) }, 1, false);
}

/* For an address in a PLT entry, replaces the query's answer and returns true. */
static bool name_plt_entry(ImageNames *names, const struct naming *naming,
                           struct symbol_query *query)
{
	struct plt_entry entry;

	/* mold gives its entries symbols of its own, such as "puts$plt". */
	if ((query->name && !strstr(query->name, "$plt")) ||
	    !plt_find(names->program, query->address, &entry))
		return false;

	struct symbol_query resolver = { .address = entry.resolver,
		                         .function_start = entry.resolver,
		                         .is_in_eh_frame = true,
		                         .wants_ifunc = true };

	if (entry.resolver)
		search_symbols(names, &resolver, 1);

	g_autofree char *target = entry.target ?: resolver.name;
	const char *name = target ? keep_readable(names, naming, target) : nullptr;

	g_free(query->name);
	query->name = name ? g_strconcat(name, "@plt", nullptr) : nullptr;
	query->function_start = entry.start;
	return true;
}

static bool add_go_place(ImageNames *names, const struct naming *naming, uint64_t offset,
                         uint64_t address)
{
	struct source_frame frames[MAX_SOURCE_FRAMES];
	size_t count = names->go ? go_table_frames(names->go, address, frames) : 0;
	size_t first = naming->inlined ? 0 : count - 1;

	for (size_t i = 0; i < count; i++)
		frames[i].function = keep(names, frames[i].function);
	if (count)
		add_place(names, offset, frames + first, count - first, true);
	return count;
}

static void add_native_place(ImageNames *names, const struct naming *naming, uint64_t offset,
                             struct symbol_query *query)
{
	struct source_frame frames[MAX_SOURCE_FRAMES];
	size_t count = 0, kept = 0;

	if (name_plt_entry(names, naming, query) && query->name) {
		add_place(names, offset, &(struct source_frame){ keep(names, query->name) }, 1,
		          true);
		return;
	}
	if (names->dwarf)
		count = dwarf_reader_frames(names->dwarf, query->address, frames);
	if (!count)
		frames[count++] = (struct source_frame){};
	if (query->name)
		frames[count - 1].function = query->name;
	if (!frames[count - 1].function) {
		add_unnamed(names, offset, offset - (query->address - query->function_start));
		return;
	}
	for (size_t i = naming->inlined ? 0 : count - 1; i < count; i++) {
		if (!frames[i].function)
			continue;
		frames[kept] = frames[i];
		frames[kept].function = keep_readable(names, naming, frames[i].function);
		kept++;
	}
	add_place(names, offset, frames, kept, true);
}

static void release_pages(const ImageNames *names)
{
	elf_file_release_pages(names->program);
	if (names->debug)
		elf_file_release_pages(names->debug);
}

static void look_up(ImageNames *names, const struct naming *naming, const GArray *offsets)
{
	g_autoptr(GArray) queries = g_array_new(false, false, sizeof(struct symbol_query));

	for (guint i = 0; i < offsets->len; i++) {
		struct symbol_query query = { .offset = g_array_index(offsets, uint64_t, i) };
		uint64_t end;

		if (!elf_file_offset_to_address(names->program, query.offset, &query.address)) {
			add_unnamed(names, query.offset, query.offset);
		} else if (!add_go_place(names, naming, query.offset, query.address)) {
			query.function_start = query.address;
			query.is_in_eh_frame = elf_file_function_range(
				names->program, query.address, &query.function_start, &end);
			g_array_append_val(queries, query);
		}
		if ((i + 1) % LOOKUPS_PER_RELEASE == 0)
			release_pages(names);
	}
	g_array_sort(queries, compare_by_address);
	search_symbols(names, (struct symbol_query *)queries->data, queries->len);
	for (guint i = 0; i < queries->len; i++) {
		struct symbol_query *query = &g_array_index(queries, struct symbol_query, i);

		add_native_place(names, naming, query->offset, query);
		g_free(query->name);
		if ((i + 1) % LOOKUPS_PER_RELEASE == 0)
			release_pages(names);
	}
	release_pages(names);
}

static bool check_intact(ImageNames *names)
{
	if (names->program && (!image_is_intact(names->image) ||
	                       (names->debug && elf_file_was_written(names->debug)))) {
		bool is_lost = elf_file_is_lost(names->program) ||
		               (names->debug && elf_file_is_lost(names->debug));

		forget_files(names);
		names->gap = is_lost ? GAP_DESCRIPTOR_LIMIT : GAP_REWRITTEN;
	}
	return names->program;
}

void image_names_learn(ImageNames *names, const struct naming *naming, const uint64_t *offsets,
                       size_t count)
{
	g_autoptr(GArray) fresh = g_array_new(false, false, sizeof(uint64_t));

	if (!names->was_opened)
		open_files(names, naming);
	for (size_t i = 0; i < count; i++) {
		if ((i == 0 || offsets[i] != offsets[i - 1]) &&
		    !image_names_place(names, offsets[i]))
			g_array_append_val(fresh, offsets[i]);
	}
	if (!fresh->len)
		return;
	if (check_intact(names))
		look_up(names, naming, fresh);
	/* Again, since a write may have come while we read. */
	if (check_intact(names))
		return;
	for (guint i = 0; i < fresh->len; i++)
		add_unnamed(names, g_array_index(fresh, uint64_t, i),
		            g_array_index(fresh, uint64_t, i));
}

const struct place *image_names_place(const ImageNames *names, uint64_t offset)
{
	return g_hash_table_lookup(names->places, &offset);
}

const char *image_names_build_id(const ImageNames *names)
{
	return names->build_id;
}

enum name_gap image_names_gap(const ImageNames *names)
{
	return names->gap;
}
