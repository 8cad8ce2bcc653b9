#include "event/function_sites.h"

#include <fcntl.h>

#include "base/error.h"
#include "binary/function_exits.h"
#include "binary/go_prologue.h"
#include "binary/go_table.h"

static GArray *list_function_ranges(const GArray *symbols)
{
	GArray *ranges = g_array_new(false, false, sizeof(struct code_range));

	for (unsigned i = 0; i < symbols->len; i++) {
		const struct probed_symbol *symbol =
			&g_array_index(symbols, struct probed_symbol, i);
		struct code_range range = { symbol->address, symbol->address + symbol->size };

		if (symbol->type == STT_FUNC && range.end > range.start)
			g_array_append_val(ranges, range);
	}
	return ranges;
}

static void add_site(Event *event, const ProbedFile *file, const ElfFile *go_file,
                     struct call_site call)
{
	if (go_file && call.kind <= CALL_SITE_ENTRY)
		call.address = go_prologue_skip_stack_check(go_file, call.address);

	struct event_site site = { .offset = probed_file_offset(file, call.address), .call = call };

	g_array_append_val(event->sites, site);
}

/* Adds the sites of one function, of which the first is its entry. */
static void add_call_sites(Event *event, const ProbedFile *file, const ElfFile *go_file,
                           const GArray *calls)
{
	unsigned first_index = event->sites->len;

	for (unsigned i = 0; i < calls->len; i++)
		add_site(event, file, go_file, g_array_index(calls, struct call_site, i));

	struct event_site *sites = &g_array_index(event->sites, struct event_site, first_index);
	struct call_site *beginning = &sites[0].call;

	for (unsigned i = 1; i < calls->len; i++) {
		if (sites[i].offset == sites[0].offset &&
		    sites[i].call.kind != CALL_SITE_CONTINUATION)
			beginning = &sites[i].call;
	}
	beginning->begins_call = true;
}

/* Converts `ranges` from addresses to file offsets, and adds them to event->code_ranges. */
static void add_code_ranges(Event *event, const ProbedFile *file, const GArray *ranges)
{
	for (unsigned i = 0; i < ranges->len; i++) {
		const struct code_range *range = &g_array_index(ranges, struct code_range, i);
		uint64_t offset = probed_file_offset(file, range->start);
		struct code_range in_file = { offset, offset + range->end - range->start };

		g_array_append_val(event->code_ranges, in_file);
	}
}

static bool add_return_sites(Event *event, const ProbedFile *file, ElfFile *elf, bool is_go,
                             const GArray *symbols, const GArray *functions, GError **error)
{
	g_autoptr(GoTable) go_table = is_go ? go_table_new(elf) : nullptr;
	g_autoptr(GArray) ranges = list_function_ranges(symbols);

	if (is_go && !go_table)
		return fail_usage(
			error,
			"%s has no function table of Go 1.18 or later, which a return probe "
			"needs; rebuild it, or use a uprobe",
			file->path);

	g_autoptr(ExitFinder) finder = exit_finder_new(elf, ranges, error);

	for (unsigned i = 0; finder && i < functions->len && event->sites->len <= MAX_SITES; i++) {
		const struct probed_symbol *function =
			&g_array_index(functions, struct probed_symbol, i);
		g_autoptr(GError) cause = nullptr;
		g_autoptr(GArray) code_ranges =
			g_array_new(false, false, sizeof(struct code_range));
		g_autoptr(GArray) sites =
			exit_finder_list_sites(finder, function->address, code_ranges, &cause);

		if (!sites)
			return fail_usage(
				error,
				"cannot probe the returns of %s safely: %s; probe its entry, "
				"or a caller",
				function->name, cause->message);
		add_code_ranges(event, file, code_ranges);
		add_call_sites(event, file, is_go ? elf : nullptr, sites);
	}
	return finder;
}

bool function_sites_add(Event *event, const ProbedFile *file, const GArray *symbols,
                        const GArray *functions, GError **error)
{
	bool is_go = probed_file_section(file, ".go.buildinfo");
	g_autoptr(ElfFile) elf = elf_file_adopt(fcntl(file->fd, F_DUPFD_CLOEXEC, 0));

	if (!elf)
		return fail_usage(error, "%s is not an ELF file in this host's byte order",
		                  file->path);
	if (event->is_return)
		return add_return_sites(event, file, elf, is_go, symbols, functions, error);
	for (unsigned i = 0; i < functions->len; i++) {
		uint64_t address = g_array_index(functions, struct probed_symbol, i).address;

		add_site(event, file, is_go ? elf : nullptr,
		         (struct call_site){ .address = address, .function = address });
	}
	return true;
}

bool function_sites_keep_only_return(Event *event)
{
	if (event->sites->len != 2 ||
	    g_array_index(event->sites, struct event_site, 1).call.kind != CALL_SITE_RETURN)
		return false;
	g_array_remove_index(event->sites, 0);
	return true;
}
