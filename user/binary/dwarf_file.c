#include "binary/dwarf_file.h"

/* A section that claims to inflate to more is a bomb, or more than a profiler should hold. */
#define MAX_INFLATED_SIZE (UINT64_C(1) << 30)

static bool is_too_large(Elf_Scn *section, const GElf_Shdr *header)
{
	GElf_Chdr compression;

	return (header->sh_flags & SHF_COMPRESSED) &&
	       (!gelf_getchdr(section, &compression) || compression.ch_size > MAX_INFLATED_SIZE);
}

/*
 * libdw inflates every section that it knows, and opens whatever path .gnu_debugaltlink gives. So
 * it is shown only those that we need. This changes libelf's copy of the headers, not the file.
 */
Dwarf *dwarf_file_open(ElfFile *file, const char *const *sections)
{
	GElf_Shdr header;

	for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf_file_elf(file), section));) {
		if (!gelf_getshdr(section, &header))
			return nullptr;

		const char *name = elf_file_section_name(file, &header);

		if (!*name && header.sh_name)
			return nullptr;
		if (strstr(name, "debug_") || strcmp(name, ".gnu_debugaltlink") == 0) {
			if (g_strv_contains(sections, name) && !is_too_large(section, &header))
				continue;
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		}
	}
	return dwarf_begin_elf(elf_file_elf(file), DWARF_C_READ, nullptr);
}
