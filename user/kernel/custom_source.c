#include "kernel/custom_source.h"

#include <bpf/btf.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/log.h"

#if defined(__x86_64__)
#define TARGET_ARCH "-D__TARGET_ARCH_x86"
#elif defined(__aarch64__)
#define TARGET_ARCH "-D__TARGET_ARCH_arm64"
#endif

static const char filter_header[] = {
#embed "hybtrace/filter.h" suffix(, 0)
};
static const char sample_header[] = {
#embed "hybtrace/sample.h" suffix(, 0)
};
static const char core_read_header[] = {
#embed "bpf/bpf_core_read.h" suffix(, 0)
};
static const char endian_header[] = {
#embed "bpf/bpf_endian.h" suffix(, 0)
};
static const char helper_defs_header[] = {
#embed "bpf/bpf_helper_defs.h" suffix(, 0)
};
static const char helpers_header[] = {
#embed "bpf/bpf_helpers.h" suffix(, 0)
};
static const char tracing_header[] = {
#embed "bpf/bpf_tracing.h" suffix(, 0)
};

static const struct {
	const char *path, *text;
} headers[] = {
	{ "hybtrace/filter.h", filter_header },          { "hybtrace/sample.h", sample_header },
	{ "bpf/bpf_core_read.h", core_read_header },     { "bpf/bpf_endian.h", endian_header },
	{ "bpf/bpf_helper_defs.h", helper_defs_header }, { "bpf/bpf_helpers.h", helpers_header },
	{ "bpf/bpf_tracing.h", tracing_header },
};

static bool write_header(const char *folder, const char *name, const char *text, GError **error)
{
	g_autofree char *path = g_build_filename(folder, name, nullptr);
	g_autofree char *parent = g_path_get_dirname(path);

	g_mkdir_with_parents(parent, 0700);
	return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

static G_GNUC_PRINTF(2, 0) void append_text(void *text, const char *format, va_list arguments)
{
	g_string_append_vprintf(text, format, arguments);
}

static bool write_kernel_header(const char *folder, GError **error)
{
	g_autoptr(GString) text =
		g_string_new("#ifndef __VMLINUX_H__\n#define __VMLINUX_H__\n"
	                     "#pragma clang attribute push(__attribute__((preserve_access_index)), "
	                     "apply_to = record)\n");
	struct btf *types = btf__load_vmlinux_btf();

	if (!types)
		return fail(error,
		            "cannot make a vmlinux.h; use a kernel with CONFIG_DEBUG_INFO_BTF");

	struct btf_dump *dump = btf_dump__new(types, append_text, text, nullptr);

	for (unsigned id = 1; dump && id < btf__type_cnt(types); id++)
		btf_dump__dump_type(dump, id);
	btf_dump__free(dump);
	btf__free(types);
	g_string_append(text, "#pragma clang attribute pop\n#endif\n");
	return write_header(folder, "vmlinux.h", text->str, error);
}

static bool run_clang(const char *path, const char *folder, const char *output, bool with_kernel,
                      GError **error)
{
	const char *clang = g_getenv("CLANG") ? g_getenv("CLANG") : "clang";
	g_autofree char *input = g_strconcat(*path == '-' ? "./" : "", path, nullptr);
	g_autofree char *kernel_header = g_build_filename(folder, "vmlinux.h", nullptr);
	g_autofree char *messages = nullptr;
	struct utsname host;
	int status;

	uname(&host);

	g_autofree char *arch_headers = g_strdup_printf("/usr/include/%s-linux-gnu", host.machine);
	/* Recent kernels embed tagged structures without a name, as Microsoft's C allows. */
	const char *arguments[] = {
		clang,
		"-target",
		"bpf",
		"-O2",
		"-g",
		"-ffreestanding",
		TARGET_ARCH,
		"-idirafter",
		arch_headers,
		"-isystem",
		folder,
		"-c",
		input,
		"-o",
		output,
		with_kernel ? "-include" : nullptr,
		kernel_header,
		"-fms-extensions",
		"-Wno-microsoft-anon-tag",
		nullptr,
	};

	if (!g_spawn_sync(nullptr, (char **)arguments, nullptr,
	                  G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, nullptr, nullptr,
	                  nullptr, &messages, &status, nullptr))
		return fail(error,
		            "%s is C source, and there is no %s to compile it; install clang, set "
		            "CLANG, "
		            "or pass an object compiled elsewhere",
		            path, clang);
	if (!g_spawn_check_wait_status(status, nullptr))
		return fail_usage(error, "%s does not compile:\n%s", path, messages);
	if (*messages)
		log_warning("%s", messages);
	return true;
}

static GBytes *compile_in(const char *folder, const char *path, const char *source, GError **error)
{
	bool with_kernel =
		g_regex_match_simple("#\\s*include\\s*[<\"]vmlinux\\.h", source, G_REGEX_RAW, 0);
	g_autofree char *output = g_build_filename(folder, "filter.o", nullptr);
	char *object;
	size_t size;

	for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
		if (!write_header(folder, headers[i].path, headers[i].text, error))
			return nullptr;
	}
	if ((with_kernel && !write_kernel_header(folder, error)) ||
	    !run_clang(path, folder, output, with_kernel, error) ||
	    !g_file_get_contents(output, &object, &size, error))
		return nullptr;
	return g_bytes_new_take(object, size);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

GBytes *custom_source_compile(const char *path, const char *source, GError **error)
{
	g_autofree char *folder = g_dir_make_tmp("hybtrace-XXXXXX", error);

	if (!folder)
		return nullptr;

	GBytes *object = compile_in(folder, path, source, error);

	nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
	return object;
}
