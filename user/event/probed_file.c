#include "event/probed_file.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/descriptor.h"
#include "base/error.h"

#define VERSION_HIDDEN 0x8000

static char *find_in_folder(const char *folder, const char *name)
{
	/* NAME.so, without a version, may be a linker script. */
	g_autofree char *pattern = g_strdup_printf(
		strstr(name, ".so") ? "%s/%s{.[0-9]*,}" : "%s/%s.so{.[0-9]*,}", folder, name);
	glob_t found = {};
	char *path =
		glob(pattern, GLOB_BRACE, nullptr, &found) ? nullptr : g_strdup(found.gl_pathv[0]);

	globfree(&found);
	return path;
}

static char *find_library(const char *name)
{
	struct utsname host;
	const char *chosen = g_getenv("LD_LIBRARY_PATH");
	char *path = nullptr;

	uname(&host);

	g_autofree char *search = g_strdup_printf("%s:/usr/local/lib:/lib/%s-linux-gnu:/usr/lib/"
	                                          "%s-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib",
	                                          chosen ? chosen : "", host.machine, host.machine);

	for (char *rest = search, *folder; !path && (folder = strtok_r(rest, ":", &rest));)
		path = find_in_folder(folder, name);
	return path;
}

static char *find_file(const char *name)
{
	g_autofree char *path = strchr(name, '/') ? g_strdup(name) : g_find_program_in_path(name);

	if (!path)
		path = find_library(name);
	if (!path && g_file_test(name, G_FILE_TEST_EXISTS))
		path = g_strdup(name);
	if (!path || g_path_is_absolute(path))
		return g_steal_pointer(&path);

	g_autofree char *folder = g_get_current_dir();

	return g_build_filename(folder, path, nullptr);
}

ProbedFile *probed_file_open(const char *name, GError **error)
{
	g_autoptr(ProbedFile) file = g_new0(ProbedFile, 1);

	elf_version(EV_CURRENT);
	file->path = find_file(name);
	file->fd = file->path ? open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	if (!file->path)
		(void)fail_usage(error, "there is no program or library '%s'; give its path", name);
	else if (file->fd < 0)
		(void)fail_usage(error, "cannot open %s: %s", file->path, g_strerror(errno));
	else if (!(file->elf = elf_begin(file->fd, ELF_C_READ_MMAP, nullptr)) ||
	         gelf_getclass(file->elf) != ELFCLASS64)
		(void)fail_usage(error,
		                 "%s is not a 64-bit ELF file; for a script, name its interpreter",
		                 file->path);
	else
		return g_steal_pointer(&file);
	return nullptr;
}

void probed_file_free(ProbedFile *file)
{
	elf_end(file->elf);
	descriptor_close(&file->fd);
	g_free(file->path);
	g_free(file);
}

Elf_Scn *probed_file_section(const ProbedFile *file, const char *name)
{
	size_t names;
	GElf_Shdr header;

	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return nullptr;
	for (Elf_Scn *section = nullptr; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    g_strcmp0(elf_strptr(file->elf, names, header.sh_name), name) == 0)
			return section;
	}
	return nullptr;
}

static void add_symbols(const ProbedFile *file, Elf_Scn *table, Elf_Scn *version_table,
                        GArray *symbols)
{
	Elf_Data *data = elf_getdata(table, nullptr),
		 *versions = elf_getdata(version_table, nullptr);
	GElf_Shdr header;
	GElf_Sym entry;

	if (!gelf_getshdr(table, &header))
		return;
	for (int i = 0; gelf_getsym(data, i, &entry); i++) {
		struct probed_symbol symbol = {
			.name = elf_strptr(file->elf, header.sh_link, entry.st_name),
			.address = entry.st_value,
			.size = entry.st_size,
			.type = GELF_ST_TYPE(entry.st_info),
		};
		GElf_Versym version = 0;

		/* An old version often calls the current one, which would count a call twice. */
		gelf_getversym(versions, i, &version);
		if (symbol.name && entry.st_shndx != SHN_UNDEF && !(version & VERSION_HIDDEN))
			g_array_append_val(symbols, symbol);
	}
}

GArray *probed_file_symbols(const ProbedFile *file)
{
	GArray *symbols = g_array_new(FALSE, FALSE, sizeof(struct probed_symbol));

	add_symbols(file, probed_file_section(file, ".symtab"), nullptr, symbols);
	add_symbols(file, probed_file_section(file, ".dynsym"),
	            probed_file_section(file, ".gnu.version"), symbols);
	return symbols;
}

uint64_t probed_file_offset(const ProbedFile *file, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	}
	return 0;
}
