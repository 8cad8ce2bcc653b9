/* Inlined functions, files and lines from DWARF. Only the units that are asked about are parsed. */
#pragma once

#include "binary/elf_file.h"
#include "binary/source_frame.h"

typedef struct DwarfReader DwarfReader;

/* `shared` is the file's dwz file, or null. Both must outlive the reader. Null on failure. */
DwarfReader *dwarf_reader_new(ElfFile *file, ElfFile *shared, bool with_lines);
void dwarf_reader_free(DwarfReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DwarfReader, dwarf_reader_free)

/*
 * Fills in the functions at an address, innermost first, and returns how many, which may be 0.
 * Names are mangled where DWARF has them so. The strings last until the next call.
 */
size_t dwarf_reader_frames(DwarfReader *reader, uint64_t address,
                           struct source_frame frames[MAX_SOURCE_FRAMES]);
