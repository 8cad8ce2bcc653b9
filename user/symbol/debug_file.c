#include "symbol/debug_file.h"

#include <fcntl.h>
#include <lzma.h>
#include <zlib.h>

#include "binary/path_lookup.h"
#include "binary/untrusted.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"
/* A larger file is judged by its build ID alone. */
#define MAX_CHECKSUMMED_SIZE (UINT64_C(1) << 30)
#define MAX_EMBEDDED_SIZE (64 << 20)
#define MAX_DECODER_MEMORY (128 << 20)

/* What a file must be like to be the one we want. */
struct wanted {
	struct build_id build_id;
	const ElfFile *program; /* if set, the code must lie where this file's does */
	const uint32_t *checksum;
};

/* A build ID can be forced or left stale, so two builds may share one. */
static bool has_same_layout(const ElfFile *file, const ElfFile *program)
{
	GElf_Shdr text, other;

	if (!elf_file_find_section(program, ".text", &text))
		return true;
	for (Elf_Scn *next = nullptr; (next = elf_nextscn(elf_file_elf(file), next));) {
		if (gelf_getshdr(next, &other) &&
		    strcmp(elf_file_section_name(file, &other), ".text") == 0)
			return other.sh_addr == text.sh_addr && other.sh_size == text.sh_size;
	}
	return false;
}

static bool has_checksum(const ElfFile *file, uint32_t checksum)
{
	uint8_t chunk[65536];
	uint64_t offset = 0;
	uLong sum = 0;

	if (elf_file_view(file, MAX_CHECKSUMMED_SIZE, 1))
		return elf_file_build_id(file)->size;
	for (size_t count; offset <= MAX_CHECKSUMMED_SIZE &&
	                   (count = elf_file_read(file, offset, chunk, sizeof(chunk)));
	     offset += count)
		sum = crc32(sum, chunk, count);
	return sum == checksum;
}

/* Takes `handle`, a descriptor or -1. */
static ElfFile *accept_file(struct debug_search *search, int handle, const struct wanted *wanted)
{
	g_autoptr(CachedFile) source = untrusted_open(handle, &(struct untrusted_options){});
	g_autoptr(ElfFile) file = elf_file_new(source);

	if (!file)
		return nullptr;
	if (build_id_equal(elf_file_build_id(file), &wanted->build_id) &&
	    (!wanted->program || has_same_layout(file, wanted->program)) &&
	    (!wanted->checksum || has_checksum(file, *wanted->checksum)))
		return g_steal_pointer(&file);
	search->saw_mismatch = true;
	return nullptr;
}

/* Tries directory/name in our own view of the files, then in the process's. */
static ElfFile *try_path(struct debug_search *search, const char *directory, const char *name,
                         const struct wanted *wanted)
{
	g_autofree char *path = g_build_filename(directory, name, nullptr);
	ElfFile *file = accept_file(search, path_lookup(AT_FDCWD, path, 0), wanted);

	if (!file && search->root >= 0)
		file = accept_file(search, path_lookup(search->root, path, LOOKUP_IN_ROOT), wanted);
	return file;
}

static ElfFile *try_directories(struct debug_search *search, const char *name,
                                const struct wanted *wanted)
{
	ElfFile *file = nullptr;

	for (char **directory = search->directories; !file && directory && *directory; directory++)
		file = try_path(search, *directory, name, wanted);
	return file ?: try_path(search, SYSTEM_DIRECTORY, name, wanted);
}

static ElfFile *by_build_id(struct debug_search *search, const struct wanted *wanted)
{
	if (!wanted->build_id.size)
		return nullptr;

	g_autofree char *id = build_id_format(&wanted->build_id);
	g_autofree char *name = g_strdup_printf(".build-id/%.2s/%s.debug", id, id + 2);

	return try_directories(search, name, wanted);
}

static ElfFile *by_download(struct debug_search *search, const struct wanted *wanted)
{
	if (!search->debuginfod || !wanted->build_id.size)
		return nullptr;
	return accept_file(search, debuginfod_fetch(search->debuginfod, &wanted->build_id), wanted);
}

/* A link is a section that holds a file's name, then what identifies the file. */
static char *read_link(const ElfFile *file, const char *section_name, struct cursor *rest)
{
	GElf_Shdr section;

	if (!elf_file_find_section(file, section_name, &section))
		return nullptr;

	const char *bytes = elf_file_view(file, section.sh_offset, section.sh_size);
	size_t length = strnlen(bytes, MIN(section.sh_size, PATH_MAX));

	*rest = cursor_at(bytes, section.sh_size, length + 1);
	return rest->failed ? nullptr : g_strndup(bytes, length);
}

static ElfFile *by_debuglink(struct debug_search *search, struct wanted wanted)
{
	struct cursor rest;
	g_autofree char *name = read_link(wanted.program, ".gnu_debuglink", &rest);

	if (!name || strchr(name, '/'))
		return nullptr;
	cursor_take(&rest, rest.left % 4);

	uint32_t checksum = cursor_u32(&rest);
	g_autofree char *directory = g_path_get_dirname(search->path);
	g_autofree char *hidden = g_build_filename(".debug", name, nullptr);
	g_autofree char *mirrored = g_build_filename(directory, name, nullptr);

	wanted.checksum = &checksum;

	ElfFile *file = try_path(search, directory, name, &wanted);

	file = file ?: try_path(search, directory, hidden, &wanted);
	file = file ?: try_directories(search, mirrored, &wanted);
	return file ?: try_directories(search, name, &wanted);
}

/* An unstripped copy, or NAME.debug, that the user has put in a debug directory. */
static ElfFile *by_name(struct debug_search *search, const struct wanted *wanted)
{
	if (!wanted->build_id.size || !search->directories)
		return nullptr;

	g_autofree char *name = g_path_get_basename(search->path);
	g_autofree char *suffixed = g_strconcat(name, ".debug", nullptr);

	return try_directories(search, suffixed, wanted) ?: try_directories(search, name, wanted);
}

ElfFile *debug_file_find(struct debug_search *search, const ElfFile *program)
{
	struct wanted wanted = { .build_id = *elf_file_build_id(program), .program = program };
	ElfFile *file = by_build_id(search, &wanted);

	file = file ?: by_debuglink(search, wanted);
	file = file ?: by_name(search, &wanted);
	return file ?: by_download(search, &wanted);
}

ElfFile *debug_file_find_shared(struct debug_search *search, const ElfFile *debug)
{
	struct cursor rest;
	g_autofree char *name = read_link(debug, ".gnu_debugaltlink", &rest);

	if (!name)
		return nullptr;

	struct wanted wanted = { .build_id = build_id_from(rest.next, (ssize_t)rest.left) };
	g_autofree char *directory = g_path_get_dirname(search->path);
	const char *in_debug_directory = strstr(name, ".dwz/");

	if (!wanted.build_id.size)
		return nullptr;

	ElfFile *file = by_build_id(search, &wanted);

	if (!file && in_debug_directory)
		file = try_directories(search, in_debug_directory, &wanted);
	file = file ?: try_path(search, g_path_is_absolute(name) ? "/" : directory, name, &wanted);
	return file ?: by_download(search, &wanted);
}

ElfFile *debug_file_embedded(const ElfFile *program)
{
	GElf_Shdr section;

	if (!elf_file_find_section(program, ".gnu_debugdata", &section))
		return nullptr;

	/* Only the pages that are written to take up memory. */
	g_autofree uint8_t *bytes = g_malloc(MAX_EMBEDDED_SIZE);
	uint64_t memory = MAX_DECODER_MEMORY;
	size_t used = 0, size = 0;

	if (lzma_stream_buffer_decode(&memory, 0, nullptr,
	                              elf_file_view(program, section.sh_offset, section.sh_size),
	                              &used, MIN(section.sh_size, MAX_EMBEDDED_SIZE), bytes, &size,
	                              MAX_EMBEDDED_SIZE) != LZMA_OK)
		return nullptr;
	return elf_file_from_memory(g_realloc(g_steal_pointer(&bytes), size), size);
}
