#include "unwind/cfi.h"

#include <stdlib.h>
#include <string.h>

#include "binary/dwarf_file.h"
#include "unwind/dwarf_rule.h"

#define PLT_ENTRY_SIZE 16
#define OPCODE_PUSH_NUMBER 0x68
/* libdw keeps every function that it has been asked about, so it starts afresh this often. */
#define LOOKUPS_PER_RESTART 32768

struct cfi {
	Dwarf_CFI *eh_frame;
	Dwarf *dwarf; /* opened only if .eh_frame has a gap */
	bool has_debug_frame;
	unsigned lookups;
	uint64_t gap_start, gap_end; /* the last stretch that .eh_frame was found not to cover */
	GElf_Shdr plt, init, fini;
};

static void free_cfi(void *data)
{
	struct cfi *cfi = data;

	dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
	g_free(cfi);
}

/*
 * libdw misses the index when it comes after .eh_frame, as gold puts it, and then reads every
 * function. If it cannot find that section by name, it goes by the index's program header.
 */
static void prefer_index(const ElfFile *file)
{
	GElf_Shdr index, header;

	if (!elf_file_find_section(file, ".eh_frame_hdr", &index))
		return;
	for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf_file_elf(file), section));) {
		if (gelf_getshdr(section, &header) && header.sh_offset < index.sh_offset &&
		    strcmp(elf_file_section_name(file, &header), ".eh_frame") == 0) {
			header.sh_name = 0;
			gelf_update_shdr(section, &header);
		}
	}
}

static struct cfi *cfi_of(Image *image)
{
	struct cfi *cfi = image_attached(image, IMAGE_SLOT_UNWIND);
	const ElfFile *file = image_file(image);
	GElf_Shdr section;

	if (cfi)
		return cfi;
	cfi = g_new0(struct cfi, 1);
	prefer_index(file);
	cfi->eh_frame = dwarf_getcfi_elf(elf_file_elf(file));
	/* Go's only repeats its own table. */
	cfi->has_debug_frame = elf_file_find_section(file, ".debug_frame", &section) &&
	                       !elf_file_find_section(file, ".go.buildinfo", &section);
	if (elf_file_find_section(file, ".plt", &section))
		cfi->plt = section;
	if (elf_file_find_section(file, ".init", &section))
		cfi->init = section;
	if (elf_file_find_section(file, ".fini", &section))
		cfi->fini = section;
	image_attach(image, IMAGE_SLOT_UNWIND, cfi, free_cfi);
	return cfi;
}

static void bound_memory(struct cfi *cfi, const ElfFile *file)
{
	GElf_Shdr index;

	/* Without the index, libdw would have to read every function again. */
	if (++cfi->lookups % LOOKUPS_PER_RESTART ||
	    !elf_file_find_section(file, ".eh_frame_hdr", &index))
		return;
	dwarf_cfi_end(cfi->eh_frame);
	cfi->eh_frame = dwarf_getcfi_elf(elf_file_elf(file));
	elf_file_release_pages(file);
}

/* Each of these returns how many bytes its rule holds for, or 0 if it has none. */

static uint64_t rule_from_dwarf(Dwarf_CFI *table, uint64_t address, struct rule *rule)
{
	g_autofree Dwarf_Frame *frame = nullptr;
	Dwarf_Addr end;

	if (!table || dwarf_cfi_addrframe(table, address, &frame) != 0)
		return 0;
	*rule = dwarf_rule(frame);
	dwarf_frame_info(frame, nullptr, &end, nullptr);
	return end > address ? end - address : 1;
}

/* The CFI of glibc's lazy binder on arm64 starts late, after a first instruction that is a nop. */
static void look_past_nop(const ElfFile *file, Dwarf_CFI *table, uint64_t offset, uint64_t address,
                          struct rule *rule)
{
#ifdef ARCH_ARM64
	const uint32_t nop = 0xd503201f, bti_c = 0xd503245f;
	const uint32_t *code = elf_file_view(file, offset & ~(uint64_t)3, sizeof(*code));

	if (code && (rule->flags & RULE_RETURN_IN_REGISTER) && (*code == nop || *code == bti_c))
		rule_from_dwarf(table, address + sizeof(*code), rule);
#endif
}

/* A gap is asked about byte by byte, and libdw is slow to say no. */
static uint64_t rule_from_eh_frame(ElfFile *file, struct cfi *cfi, uint64_t address,
                                   struct rule *rule)
{
	uint64_t size;

	if (address >= cfi->gap_start && address < cfi->gap_end)
		return 0;
	bound_memory(cfi, file);
	size = rule_from_dwarf(cfi->eh_frame, address, rule);
	if (!size) {
		cfi->gap_start = address;
		cfi->gap_end = elf_file_next_function(file, address);
	}
	return size;
}

static uint64_t rule_from_debug_frame(Image *image, struct cfi *cfi, uint64_t address,
                                      struct rule *rule)
{
	if (cfi->has_debug_frame && !cfi->dwarf) {
		cfi->dwarf = dwarf_file_open(image_file(image),
		                             (const char *const[]){ ".debug_frame", nullptr });
		cfi->has_debug_frame = cfi->dwarf != nullptr;
	}
	return cfi->dwarf ? rule_from_dwarf(dwarf_getcfi(cfi->dwarf), address, rule) : 0;
}

/* Go keeps frame pointers, which are all that leads from one of its stacks to another. */
static uint64_t rule_from_go(Image *image, uint64_t address, struct rule *rule)
{
	struct go_rule go;

	if (!image_go_rule(image, address, &go))
		return 0;
	*rule = FRAME_POINTER_RULE;
	if (go.is_root) {
		rule->kind = RULE_ROOT;
	} else if (go.switches_stack) {
		rule->flags = RULE_SWITCHES_STACK;
	} else if (!go.sp_delta) {
		rule_for_bare_leaf(rule, LEAF_FRAMELESS);
		rule->kind = rule->flags ? RULE_GENERAL : RULE_PLAIN;
	} else {
#ifdef ARCH_X86_64
		rule->kind = RULE_PLAIN;
		rule->base = REGISTER_SP;
		rule->offset = (int32_t)(go.sp_delta + sizeof(uint64_t));
#endif
	}
	return go.end - address;
}

static struct rule frameless_rule(void)
{
	struct rule rule = FRAME_POINTER_RULE;

	rule.kind = RULE_GENERAL;
	rule_for_bare_leaf(&rule, LEAF_FRAMELESS);
	return rule;
}

/* lld and mold give the PLT no CFI, nor do any linkers on arm64. */
static uint64_t rule_for_plt(Image *image, const GElf_Shdr *plt, uint64_t address,
                             struct rule *rule)
{
	uint64_t at = address - plt->sh_addr;

	if (at >= plt->sh_size)
		return 0;
	*rule = frameless_rule();
#ifdef ARCH_X86_64
	uint64_t entry_at = at - at % PLT_ENTRY_SIZE;
	const uint8_t *entry =
		elf_file_view(image_file(image), plt->sh_offset + entry_at, PLT_ENTRY_SIZE);

	if (!entry)
		return 0;
	if (entry_at == 0 && entry[0] == 0xff) {
		/* The entry has pushed its number, and this header pushes one more word. */
		rule->offset += at < 6 ? 8 : 16;
	} else if (entry_at == 0) {
		/* mold's header: endbr64, then a two-byte and a six-byte push. */
		rule->offset += (at >= 6 ? 8 : 0) + (at >= 12 ? 8 : 0);
	} else if ((entry[0] == 0xff && entry[6] == OPCODE_PUSH_NUMBER && at - entry_at >= 11) ||
	           (entry[0] == 0xf3 && entry[4] == OPCODE_PUSH_NUMBER && at - entry_at >= 9)) {
		rule->offset += 8;
	}
#else
	/* After its first instruction, the header has pushed two registers. */
	if (at >= 4 && at < 2 * PLT_ENTRY_SIZE)
		rule->offset = 16;
#endif
	return 1;
}

/* arm64's way back from a signal handler has no CFI. Its code is `mov x8, #139; svc #0`. */
static uint64_t rule_for_signal_return(const ElfFile *file, uint64_t offset, struct rule *rule)
{
#ifdef ARCH_ARM64
	static const uint32_t code[] = { 0xd2801168, 0xd4000001 };
	/* A frame's address is its return address less one. */
	uint64_t next = (offset + 1) & ~(uint64_t)3;

	for (uint64_t back = 0; back <= sizeof(code) && back <= next; back += sizeof(*code)) {
		const void *bytes = elf_file_view(file, next - back, sizeof(code));

		if (bytes && offset < next - back + sizeof(code) &&
		    memcmp(bytes, code, sizeof(code)) == 0) {
			/* The interrupted x29, x30, sp and pc are at 544 in struct rt_sigframe. */
			*rule = (struct rule){ RULE_SIGNAL,    RULE_INDIRECT,    REGISTER_SP,
				               .offset = 560,  .return_at = 568, .fp_at = -24,
				               .extra_at = -16 };
			return 1;
		}
	}
#endif
	return 0;
}

/* The C runtime's _init and _fini have no CFI, and on x86-64 only align the stack by one word. */
static uint64_t rule_for_runtime_stub(Image *image, const GElf_Shdr *section, uint64_t address,
                                      struct rule *rule)
{
	static const uint8_t align[] = { 0x48, 0x83, 0xec, 0x08 }; /* sub $8,%rsp */
	uint64_t at = address - section->sh_addr;
	const uint8_t *code =
		at < section->sh_size
			? elf_file_view(image_file(image), section->sh_offset, section->sh_size)
			: nullptr;
	const uint8_t *aligning =
		code ? memmem(code, MIN(section->sh_size, 2 * sizeof(align)), align, sizeof(align))
		     : nullptr;

	if (!aligning)
		return 0;
	*rule = frameless_rule();
	if (code + at >= aligning + sizeof(align) && at < section->sh_size - 1)
		rule->offset += 8;
	return 1;
}

uint64_t cfi_rule_at(Image *image, uint64_t offset, struct rule *rule)
{
	ElfFile *file = image_file(image);
	struct cfi *cfi = cfi_of(image);
	uint64_t address, size = 0;

	if (elf_file_header(file)->e_machine == ARCH_ELF_MACHINE &&
	    elf_file_offset_to_address(file, offset, &address)) {
		size = rule_from_eh_frame(file, cfi, address, rule);
		if (size && size <= sizeof(uint32_t))
			look_past_nop(file, cfi->eh_frame, offset, address, rule);
		if (!size)
			size = rule_for_signal_return(file, offset, rule);
		if (!size)
			size = rule_from_go(image, address, rule);
		if (!size)
			size = rule_for_plt(image, &cfi->plt, address, rule);
		if (!size)
			size = rule_for_runtime_stub(image, &cfi->init, address, rule)
			               ?: rule_for_runtime_stub(image, &cfi->fini, address, rule);
		if (!size)
			size = rule_from_debug_frame(image, cfi, address, rule);
	}
	if (!size)
		*rule = FRAME_POINTER_RULE;
	return MAX(size, 1);
}
