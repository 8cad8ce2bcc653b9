/* Opens a file's DWARF without letting libdw do more than was asked for. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf_file.h"

/*
 * A handle for dwarf_end() that sees only these sections, a null-ended list; or null. The file's
 * other debug sections are hidden from then on.
 */
Dwarf *dwarf_file_open(ElfFile *file, const char *const *sections);
