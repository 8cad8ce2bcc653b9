/*
 * Kernel, user-space and USDT probes. Each is opened through its PMU, so none is left in tracefs.
 */
#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "base/error.h"
#include "base/hint.h"
#include "event/function_sites.h"
#include "event/pmu.h"
#include "event/probed_file.h"
#include "event/resolve.h"
#include "event/usdt_arg.h"

#define NT_STAPSDT 3

static bool encode_probe(Event *event, enum event_kind kind, const char *probed, GError **error)
{
	const char *pmu = kind == EVENT_KPROBE ? "kprobe" : "uprobe";

	if (!pmu_exists(pmu))
		return fail(error,
		            "this kernel has no %ss; use a tracepoint, which `hybtrace list` shows",
		            pmu);
	/* The kernel's uretprobe replaces return addresses, which breaks unwinders and coroutines.
	 */
	if (!pmu_resolve(event, pmu, kind == EVENT_KPROBE && event->is_return ? "retprobe" : "",
	                 error))
		return false;
	event->kind = kind;
	event->probed = g_strdup(probed);
	return true;
}

bool kprobe_resolve(Event *event, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text, "+", 2);
	struct event_site site = {};

	if (!parts[0] || !*parts[0] || strpbrk(parts[0], "*?[") ||
	    (parts[1] && !event_number_parse(parts[1], &site.offset)))
		return fail_usage(error, "expected one kernel function, as in kprobe:vfs_read");
	g_array_append_val(event->sites, site);
	return encode_probe(event, EVENT_KPROBE, parts[0], error);
}

/* Notes that name one address are one site. */
static void add_site(Event *event, const struct event_site *site)
{
	if (!site->offset || event->sites->len > MAX_SITES)
		return;
	for (unsigned i = 0; i < event->sites->len; i++) {
		if (g_array_index(event->sites, struct event_site, i).offset == site->offset)
			return;
	}
	g_array_append_val(event->sites, *site);
}

/* A C++ or Rust function goes by its qualified name, which takes in every overload. */
static bool function_matches(const char *pattern, const char *name)
{
	if (fnmatch(pattern, name, 0) == 0)
		return true;
	if (*name != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return false;

	/* Demangling a whole table is slow, and a plain last part shows in the mangled name. */
	const char *last = strrchr(pattern, ':') ? strrchr(pattern, ':') + 1 : pattern;

	if (!strpbrk(last, "*?[<>~ ") && !g_str_has_prefix(last, "operator") && !strstr(name, last))
		return false;

	g_autofree char *readable = cplus_demangle(name, DMGL_AUTO);

	return readable && fnmatch(pattern, readable, 0) == 0;
}

static bool add_function_sites(Event *event, const ProbedFile *file, const char *pattern,
                               GError **error)
{
	g_autoptr(GArray) symbols = probed_file_symbols(file);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autoptr(GArray) functions = g_array_new(false, false, sizeof(struct probed_symbol));
	g_autoptr(GHashTable) addresses = g_hash_table_new(g_int64_hash, g_int64_equal);
	bool is_indirect = false;

	for (unsigned i = 0; i < symbols->len; i++) {
		const struct probed_symbol *symbol =
			&g_array_index(symbols, struct probed_symbol, i);

		/* The cold part of a function is jumped to, not called. */
		if ((symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) ||
		    strstr(symbol->name, ".cold"))
			continue;
		g_ptr_array_add(names, (char *)symbol->name);
		if (!function_matches(pattern, symbol->name))
			continue;
		/* Aliases, and a symbol that is in both tables, are one function. */
		if (symbol->type == STT_GNU_IFUNC)
			is_indirect = true;
		else if (probed_file_offset(file, symbol->address) &&
		         g_hash_table_add(addresses, (void *)&symbol->address))
			g_array_append_val(functions, *symbol);
	}
	if (functions->len)
		return function_sites_add(event, file, symbols, functions, error);
	if (is_indirect)
		return fail_usage(
			error,
			"%s only picks an implementation when %s is loaded, so a probe would "
			"miss every call; probe an implementation or a caller",
			pattern, file->path);

	g_autofree char *near = hint_near_names(pattern, names);

	return fail_usage(error, "%s has no function '%s'%s", file->path, pattern,
	                  *near ? near : "; it may be inlined, stripped, or in a library");
}

bool uprobe_resolve(Event *event, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 2);

	if (g_strv_length(parts) != 2 || !*parts[0] || !*parts[1])
		return fail_usage(error, "expected FILE:FUNCTION, as in uprobe:libc:malloc");

	g_autoptr(ProbedFile) file = probed_file_open(parts[0], error);

	if (!file)
		return false;
	return add_function_sites(event, file, parts[1], error) &&
	       encode_probe(event, EVENT_UPROBE, file->path, error);
}

/* Three addresses, then the provider, the name and the arguments, each ending with a NUL. */
struct usdt_note {
	uint64_t address, base, semaphore;
	const char *strings[3];
};

static bool read_usdt_note(const char *bytes, size_t size, struct usdt_note *note)
{
	size_t used = offsetof(struct usdt_note, strings);

	if (size < used)
		return false;
	memcpy(note, bytes, used);
	for (size_t i = 0; i < G_N_ELEMENTS(note->strings); i++) {
		if (!memchr(bytes + used, '\0', size - used))
			return false;
		note->strings[i] = bytes + used;
		used += strlen(bytes + used) + 1;
	}
	return true;
}

static void add_usdt_site(Event *event, const ProbedFile *file, const GArray *symbols,
                          const struct usdt_note *note)
{
	GElf_Shdr base;
	/* Tools that move a file's sections afterwards leave the notes as they were. */
	uint64_t moved =
		gelf_getshdr(probed_file_section(file, ".stapsdt.base"), &base) && note->base
			? base.sh_addr - note->base
			: 0;
	struct event_site site = {
		.offset = probed_file_offset(file, note->address + moved),
		.semaphore =
			note->semaphore ? probed_file_offset(file, note->semaphore + moved) : 0,
	};

	usdt_args_parse(note->strings[2], symbols, note->address + moved, site.args);
	add_site(event, &site);
}

bool usdt_resolve(Event *event, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 2);

	if (g_strv_length(parts) != 2 || !*parts[0] || !strchr(parts[1], ':'))
		return fail_usage(
			error, "expected FILE:PROVIDER:NAME, as in usdt:python3:python:gc__start");

	g_autoptr(ProbedFile) file = probed_file_open(parts[0], error);

	if (!file)
		return false;

	g_autoptr(GArray) symbols = probed_file_symbols(file);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	Elf_Data *notes = elf_getdata(probed_file_section(file, ".note.stapsdt"), nullptr);
	size_t next = 0, owner, contents;
	struct usdt_note note;
	GElf_Nhdr header;

	while ((next = gelf_getnote(notes, next, &header, &owner, &contents))) {
		if (header.n_type != NT_STAPSDT ||
		    !read_usdt_note((char *)notes->d_buf + contents, header.n_descsz, &note))
			continue;

		char *name = g_strconcat(note.strings[0], ":", note.strings[1], nullptr);

		g_ptr_array_add(names, name);
		if (fnmatch(parts[1], name, 0) == 0)
			add_usdt_site(event, file, symbols, &note);
	}
	if (event->sites->len)
		return encode_probe(event, EVENT_USDT, file->path, error);

	g_autofree char *near = hint_near_names(parts[1], names);

	return fail_usage(error, "%s has no USDT probe '%s'%s", file->path, parts[1],
	                  *near ? near : "; `readelf -n` shows those that it has");
}
