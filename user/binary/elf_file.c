#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "binary/eh_frame.h"
#include "binary/untrusted.h"

#define MAX_PROGRAM_HEADERS 4096
#define NATIVE_ENCODING (G_BYTE_ORDER == G_LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB)

struct ElfFile {
	Elf *elf;
	CachedFile *source; /* null if the content is in memory */
	void *owned_memory;
	const char *bytes;
	size_t size;
	GElf_Ehdr header;
	struct build_id build_id;
	bool has_dwarf;
	GArray *segments; /* of GElf_Phdr, the loaded ones */
	EhFrame *eh_frame;
};

static size_t page_size;

/* A mapped page that its file no longer has raises SIGBUS. Zeros in its place let us go on. */
static void replace_lost_page(int number, siginfo_t *info, void *context)
{
	char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;

	if (info->si_code == BUS_ADRERR &&
	    mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
	            page)
		return;
	(void)signal(number, SIG_DFL);
	(void)raise(number);
}

static void prepare_once(void)
{
	page_size = sysconf(_SC_PAGESIZE);
	elf_version(EV_CURRENT);
}

static void survive_shrinking_files(void)
{
	struct sigaction action = { .sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO };
	sigset_t bus;

	sigaction(SIGBUS, &action, nullptr);
	/* A fault on a thread that blocks the signal is fatal. */
	sigemptyset(&bus);
	sigaddset(&bus, SIGBUS);
	pthread_sigmask(SIG_UNBLOCK, &bus, nullptr);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

char *build_id_format(const struct build_id *id)
{
	GString *text = g_string_new(nullptr);

	for (size_t i = 0; i < id->size; i++)
		g_string_append_printf(text, "%02x", id->bytes[i]);
	return g_string_free(text, false);
}

struct build_id build_id_from(const void *bytes, ssize_t size)
{
	struct build_id id = {};

	if (size > 0 && size <= (ssize_t)sizeof(id.bytes)) {
		id.size = size;
		memcpy(id.bytes, bytes, size);
	}
	return id;
}

/* libelf allocates for every section up front, and extended numbering could claim billions. */
static bool has_sane_header(const ElfFile *file)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;
	const unsigned char *ident = header.wide.e_ident;

	if (elf_file_read(file, 0, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(ident, ELFMAG, SELFMAG) != 0 || ident[EI_DATA] != NATIVE_ENCODING)
		return false;
	if (ident[EI_CLASS] == ELFCLASS32)
		return header.narrow.e_shnum ? header.narrow.e_shoff % 4 == 0
		                             : !header.narrow.e_shoff;
	return header.wide.e_shnum ? header.wide.e_shoff % 8 == 0 : !header.wide.e_shoff;
}

/* libelf would walk a note section of any size. */
static bool has_small_notes(const ElfFile *file)
{
	uint64_t total = 0;
	GElf_Shdr header;
	GElf_Phdr segment;

	for (Elf_Scn *section = nullptr; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
			total += MIN(header.sh_size, UINT32_MAX);
	}
	for (int i = 0; i < file->header.e_phnum && gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_NOTE)
			total += MIN(segment.p_filesz, UINT32_MAX);
	}
	return total < 16 << 20;
}

static bool read_headers(ElfFile *file)
{
	const void *id;
	GElf_Phdr segment;
	GElf_Shdr section;

	if (!file->elf || !gelf_getehdr(file->elf, &file->header) ||
	    file->header.e_phnum > MAX_PROGRAM_HEADERS)
		return false;
	file->bytes = elf_rawfile(file->elf, &file->size);
	for (int i = 0; i < file->header.e_phnum && gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			g_array_append_val(file->segments, segment);
	}
	if (has_small_notes(file)) {
		ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);

		if (size > 0)
			file->build_id = build_id_from(id, size);
	}
	/* Opening it for libdw rewrites the headers of debug sections. */
	file->has_dwarf = file->bytes && elf_file_find_section(file, ".debug_info", &section);
	return file->bytes;
}

static ElfFile *load(ElfFile source)
{
	g_autoptr(ElfFile) file = g_memdup2(&source, sizeof(source));
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare_once);
	file->segments = g_array_new(false, false, sizeof(GElf_Phdr));
	if (!has_sane_header(file))
		return nullptr;
	if (file->source) {
		survive_shrinking_files();
		file->elf = elf_begin(cached_file_acquire(file->source), ELF_C_READ_MMAP, nullptr);
		/* The descriptor may be closed from now on, so libelf must use only its mapping. */
		elf_cntl(file->elf, ELF_C_FDDONE);
		cached_file_release(file->source);
	} else {
		file->elf = elf_memory(file->owned_memory, file->size);
	}
	return read_headers(file) ? g_steal_pointer(&file) : nullptr;
}

ElfFile *elf_file_new(CachedFile *source)
{
	return source ? load((ElfFile){ .source = cached_file_ref(source) }) : nullptr;
}

ElfFile *elf_file_adopt(int fd)
{
	g_autoptr(CachedFile) source = cached_file_new(fd);

	return elf_file_new(source);
}

ElfFile *elf_file_from_memory(void *bytes, size_t size)
{
	return load((ElfFile){ .owned_memory = bytes, .bytes = bytes, .size = size });
}

void elf_file_free(ElfFile *file)
{
	if (!file)
		return;
	eh_frame_free(file->eh_frame);
	elf_end(file->elf);
	cached_file_unref(file->source);
	g_array_unref(file->segments);
	g_free(file->owned_memory);
	g_free(file);
}

Elf *elf_file_elf(const ElfFile *file)
{
	return file->elf;
}

const GElf_Ehdr *elf_file_header(const ElfFile *file)
{
	return &file->header;
}

const struct build_id *elf_file_build_id(const ElfFile *file)
{
	return &file->build_id;
}

bool elf_file_has_dwarf(const ElfFile *file)
{
	return file->has_dwarf;
}

bool elf_file_offset_to_address(const ElfFile *file, uint64_t offset, uint64_t *address)
{
	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (offset - segment->p_offset < segment->p_filesz) {
			*address = segment->p_vaddr + offset - segment->p_offset;
			return true;
		}
	}
	return false;
}

static const GElf_Phdr *segment_at(const ElfFile *file, uint64_t address)
{
	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return nullptr;
}

bool elf_file_address_to_offset(const ElfFile *file, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = segment_at(file, address);

	if (segment)
		*offset = segment->p_offset + address - segment->p_vaddr;
	return segment;
}

const char *elf_file_section_name(const ElfFile *file, const GElf_Shdr *section)
{
	GElf_Shdr names;

	/* elf_strptr() would inflate a compressed table, whatever its size. */
	if (!gelf_getshdr(elf_getscn(file->elf, file->header.e_shstrndx), &names) ||
	    (names.sh_flags & SHF_COMPRESSED))
		return "";
	return elf_strptr(file->elf, file->header.e_shstrndx, section->sh_name) ?: "";
}

bool elf_file_find_section(const ElfFile *file, const char *name, GElf_Shdr *section)
{
	for (Elf_Scn *next = nullptr; (next = elf_nextscn(file->elf, next));) {
		if (gelf_getshdr(next, section) && section->sh_type != SHT_NOBITS &&
		    strcmp(elf_file_section_name(file, section), name) == 0)
			return elf_file_view(file, section->sh_offset, section->sh_size);
	}
	return false;
}

const void *elf_file_view(const ElfFile *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset ? file->bytes + offset : nullptr;
}

const void *elf_file_view_address(const ElfFile *file, uint64_t address, uint64_t *size)
{
	const GElf_Phdr *segment = segment_at(file, address);

	*size = 0;
	if (!segment || !elf_file_view(file, segment->p_offset, segment->p_filesz))
		return nullptr;
	*size = segment->p_filesz - (address - segment->p_vaddr);
	return file->bytes + segment->p_offset + (address - segment->p_vaddr);
}

struct cursor elf_file_cursor(const ElfFile *file, uint64_t address)
{
	uint64_t size;
	const void *bytes = elf_file_view_address(file, address, &size);

	return cursor_at(bytes, size, 0);
}

size_t elf_file_read(const ElfFile *file, uint64_t offset, void *buffer, size_t size)
{
	if (file->source)
		return cached_file_read(file->source, offset, buffer, size);
	if (offset >= file->size)
		return 0;
	size = MIN(size, file->size - offset);
	memcpy(buffer, file->bytes + offset, size);
	return size;
}

bool elf_file_was_written(const ElfFile *file)
{
	struct stat now;

	return file->source &&
	       !(cached_file_get_current_status(file->source, &now) &&
	         has_same_size_and_mtime(&now, cached_file_get_status(file->source)));
}

bool elf_file_is_lost(const ElfFile *file)
{
	return file->source && cached_file_is_lost(file->source);
}

void elf_file_release_pages(const ElfFile *file)
{
	if (file->source)
		madvise((void *)file->bytes, file->size, MADV_DONTNEED);
}

static const EhFrame *eh_frame_of(ElfFile *file)
{
	if (!file->eh_frame)
		file->eh_frame = eh_frame_new(file);
	return file->eh_frame;
}

bool elf_file_function_range(ElfFile *file, uint64_t address, uint64_t *start, uint64_t *end)
{
	return eh_frame_function_range(eh_frame_of(file), address, start, end);
}

uint64_t elf_file_next_function(ElfFile *file, uint64_t address)
{
	return eh_frame_next_function(eh_frame_of(file), address);
}
