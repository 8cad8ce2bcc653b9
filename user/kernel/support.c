#include "kernel/support.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/descriptor.h"
#include "base/error.h"

#define VOUCHING_VARIABLE "HYBTRACE_KERNEL_IS_FIXED"

/* The kernel writes its version into a note of the vDSO. */
unsigned support_kernel_version(void)
{
	static const struct {
		ElfW(Nhdr) header;
		char name[8];
	} note = { { sizeof("Linux"), sizeof(unsigned), 0 }, "Linux" };
	const char *vdso = (const char *)getauxval(AT_SYSINFO_EHDR);
	const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)vdso;

	for (int i = 0; vdso && i < header->e_phnum; i++) {
		const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(vdso + header->e_phoff) + i;
		const char *found = segment->p_type == PT_NOTE
		                            ? memmem(vdso + segment->p_offset, segment->p_filesz,
		                                     &note, sizeof(note))
		                            : nullptr;

		if (found)
			return *(const unsigned *)(found + sizeof(note));
	}
	return 0;
}

/*
 * From 5.19, checking a copy took a lock that the interrupted code might hold. The fix is
 * "mm: Fix copy_from_user_nofault()". This cannot be probed for without risking the deadlock.
 */
bool support_version_deadlocks(unsigned version)
{
	return (version >= KERNEL_VERSION(5, 19, 0) && version < KERNEL_VERSION(6, 1, 36)) ||
	       (version >= KERNEL_VERSION(6, 2, 0) && version < KERNEL_VERSION(6, 3, 10));
}

static bool usercopy_is_hardened(void)
{
	g_autofree char *options = nullptr;
	struct btf *types = btf__load_vmlinux_btf();
	bool is_built =
		!types || btf__find_by_name_kind(types, "__check_object_size", BTF_KIND_FUNC) > 0;

	btf__free(types);
	return is_built && !(g_file_get_contents("/proc/cmdline", &options, nullptr, nullptr) &&
	                     strstr(options, "hardened_usercopy=off"));
}

bool support_check_safety(GError **error)
{
	unsigned version = support_kernel_version();

	if (!support_version_deadlocks(version) || g_getenv(VOUCHING_VARIABLE) ||
	    !usercopy_is_hardened())
		return true;
	return fail(
		error,
		"Linux %u.%u.%u can lock up when BPF reads a stack; upgrade to 6.1.36, 6.3.10 or "
		"6.4, or set " VOUCHING_VARIABLE "=1 if your vendor has backported \"mm: Fix "
		"copy_from_user_nofault()\"",
		version >> 16, version >> 8 & 0xff, version & 0xff);
}

/* Lockdown hides this helper. Where it exists, the verifier objects to the arguments instead. */
static bool is_locked_down(void)
{
	const struct bpf_insn call[] = { { BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		                         { BPF_JMP | BPF_EXIT } };
	autoclose int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, nullptr, "GPL", call,
	                                 G_N_ELEMENTS(call), nullptr);

	return fd == -EINVAL;
}

/* Some vendors have backported the maple tree and its tracepoints, but not its use for VMAs. */
static bool lacks_vma_maple_tree(void)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool is_missing = types && btf__find_str(types, "mm_mt") < 0;

	btf__free(types);
	return is_missing;
}

const char *support_shortcoming(void)
{
	unsigned version = support_kernel_version();

	if (lacks_vma_maple_tree())
		return "this kernel has no mm_struct.mm_mt, without which changes to code mappings "
		       "cannot be detected, so use Linux 6.1 or later";
	if (version && version < KERNEL_VERSION(6, 1, 0))
		return "this kernel is too old, so use Linux 6.1 or later";
	if (access("/sys/kernel/btf/vmlinux", F_OK) != 0)
		return "there is no /sys/kernel/btf/vmlinux, so mount /sys, or use a kernel with "
		       "CONFIG_DEBUG_INFO_BTF";
	if (is_locked_down())
		return "the kernel is locked down, so boot with lockdown=integrity or none";
	return nullptr;
}
