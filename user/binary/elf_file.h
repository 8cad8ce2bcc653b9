/*
 * An ELF file that may be corrupt, huge or shrinking. What a file loses while it is open reads as
 * zeros. Like libelf, a handle must stay on one thread at a time.
 */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdint.h>

#include "binary/cursor.h"
#include "binary/file_cache.h"

typedef struct ElfFile ElfFile;

struct build_id {
	uint8_t size;
	uint8_t bytes[32];
};

/* Its size is 0 if the bytes do not fit. */
struct build_id build_id_from(const void *bytes, ssize_t size);
bool build_id_equal(const struct build_id *a, const struct build_id *b);

/* In lower-case hex; the caller frees it. */
char *build_id_format(const struct build_id *id);

/* Each returns null unless the content is ELF in our byte order. */

/* Takes its own reference. A null `source` fails. */
ElfFile *elf_file_new(CachedFile *source);
/* Takes the descriptor, even on failure. A negative one fails. */
ElfFile *elf_file_adopt(int fd);
/* Takes memory from g_malloc(), even on failure. */
ElfFile *elf_file_from_memory(void *bytes, size_t size);

void elf_file_free(ElfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)

Elf *elf_file_elf(const ElfFile *file);

/* The class is e_ident[EI_CLASS] and the machine e_machine. */
const GElf_Ehdr *elf_file_header(const ElfFile *file);

/* Its size is 0 if the file has none. */
const struct build_id *elf_file_build_id(const ElfFile *file);
bool elf_file_has_dwarf(const ElfFile *file);

/* Between file offsets and virtual addresses. False outside the loaded segments. */
bool elf_file_offset_to_address(const ElfFile *file, uint64_t offset, uint64_t *address);
bool elf_file_address_to_offset(const ElfFile *file, uint64_t address, uint64_t *offset);

/* Never null. */
const char *elf_file_section_name(const ElfFile *file, const GElf_Shdr *section);

/* Finds a section that has content in this file. */
bool elf_file_find_section(const ElfFile *file, const char *name, GElf_Shdr *section);

/* The bytes at an offset, in place; null unless all of them are in the file. */
const void *elf_file_view(const ElfFile *file, uint64_t offset, uint64_t size);

/* The bytes from a virtual address to the end of its segment, in place; null if there are none. */
const void *elf_file_view_address(const ElfFile *file, uint64_t address, uint64_t *size);
struct cursor elf_file_cursor(const ElfFile *file, uint64_t address);

/* Copies up to `size` bytes and returns how many. Unlike a view, it keeps no pages resident. */
size_t elf_file_read(const ElfFile *file, uint64_t offset, void *buffer, size_t size);

/* Whether the file has been written to since the handle was made. */
bool elf_file_was_written(const ElfFile *file);

/* Returns true if the descriptor was closed and cannot be reopened; see cached_file_acquire(). */
bool elf_file_is_lost(const ElfFile *file);

/* Lets the pages that were read in place leave our memory. Pointers into them stay valid. */
void elf_file_release_pages(const ElfFile *file);

/* The range of virtual addresses that .eh_frame gives for the function around an address. */
bool elf_file_function_range(ElfFile *file, uint64_t address, uint64_t *start, uint64_t *end);

/* Where the next function in .eh_frame_hdr starts: UINT64_MAX for none, 0 if there is no index. */
uint64_t elf_file_next_function(ElfFile *file, uint64_t address);
