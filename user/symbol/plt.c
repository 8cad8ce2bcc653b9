#include "symbol/plt.h"

#include "symbol/symtab.h"

#define MAX_RELOCATIONS (4 << 20)

static bool skip_bytes(struct cursor *code, const char *bytes, size_t size)
{
	return code->left >= size && memcmp(code->next, bytes, size) == 0 &&
	       cursor_take(code, size);
}

/* [endbr64] [mov $index,%r11d] [bnd] jmp *slot(%rip) */
static bool decode_x86_64(struct cursor code, uint64_t start, uint64_t *slot)
{
	const uint8_t *first = code.next;

	skip_bytes(&code, "\xf3\x0f\x1e\xfa", 4);
	if (skip_bytes(&code, "\x41\xbb", 2))
		cursor_u32(&code);
	skip_bytes(&code, "\xf2", 1);
	if (!skip_bytes(&code, "\xff\x25", 2))
		return false;
	*slot = start + cursor_s32(&code);
	*slot += code.next - first;
	return !code.failed;
}

/* [bti c]; adrp x16, page; ldr x17, [x16, #offset] */
static bool decode_arm64(struct cursor code, uint64_t start, uint64_t *slot)
{
	start += skip_bytes(&code, "\x5f\x24\x03\xd5", 4) ? 4 : 0;

	uint32_t adrp = cursor_u32(&code), ldr = cursor_u32(&code);
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);

	pages = (pages ^ 0x100000) - 0x100000;
	*slot = (start & ~UINT64_C(0xfff)) + (pages << 12) + (ldr >> 10 & 0xfff) * UINT64_C(8);
	return (adrp & 0x9f00001f) == 0x90000010 && (ldr & 0xffc003ff) == 0xf9400211;
}

static bool find_slot(const ElfFile *file, uint64_t start, uint64_t *slot)
{
	struct cursor code = elf_file_cursor(file, start);

	if (code.failed)
		return false;
	if (elf_file_header(file)->e_machine == EM_X86_64)
		return decode_x86_64(code, start, slot);
	return elf_file_header(file)->e_machine == EM_AARCH64 && decode_arm64(code, start, slot);
}

static bool read_target(const ElfFile *file, const GElf_Shdr *table, uint64_t slot,
                        struct plt_entry *entry)
{
	const char *bytes = elf_file_view(file, table->sh_offset, table->sh_size);
	uint64_t count = bytes ? MIN(table->sh_size / sizeof(Elf64_Rela), MAX_RELOCATIONS) : 0;

	/* Backwards, since linkers put the many relative relocations first. */
	while (count-- > 0) {
		Elf64_Rela relocation;

		memcpy(&relocation, bytes + count * sizeof(relocation), sizeof(relocation));
		if (relocation.r_offset != slot)
			continue;
		if (ELF64_R_SYM(relocation.r_info))
			entry->target =
				symtab_name(file, table->sh_link, ELF64_R_SYM(relocation.r_info));
		else
			entry->resolver = relocation.r_addend;
		return true;
	}
	return false;
}

static bool find_target(const ElfFile *file, uint64_t slot, struct plt_entry *entry)
{
	static const char *const tables[] = { ".rela.plt", ".rela.iplt", ".rela.dyn" };
	GElf_Shdr table;

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		if (elf_file_find_section(file, tables[i], &table) &&
		    read_target(file, &table, slot, entry))
			return true;
	}
	return false;
}

static bool is_in_plt(const ElfFile *file, uint64_t address, GElf_Shdr *section)
{
	for (Elf_Scn *next = nullptr; (next = elf_nextscn(elf_file_elf(file), next));) {
		if (gelf_getshdr(next, section) && (section->sh_flags & SHF_EXECINSTR) &&
		    address - section->sh_addr < section->sh_size) {
			const char *name = elf_file_section_name(file, section);

			return g_str_has_prefix(name, ".plt") || strcmp(name, ".iplt") == 0;
		}
	}
	return false;
}

bool plt_find(const ElfFile *file, uint64_t address, struct plt_entry *entry)
{
	GElf_Shdr section;
	uint64_t slot;

	if (!is_in_plt(file, address, &section))
		return false;
	/* An entry is 8 or 16 bytes long. */
	for (uint64_t size = 8; size <= 16; size *= 2) {
		*entry =
			(struct plt_entry){ .start = address - (address - section.sh_addr) % size };
		if (find_slot(file, entry->start, &slot) && find_target(file, slot, entry))
			return true;
	}
	return false;
}
