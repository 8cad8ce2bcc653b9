#include "kernel/custom_program.h"

#include <string.h>

#include "base/cpus.h"
#include "base/error.h"
#include "kernel/custom_code.h"
#include "kernel/custom_return.h"
#include "kernel/object.h"
#include "perf/group.h"

struct CustomProgram {
	struct bpf_program *program;
	const char *path;
	EventList *events; /* Null where libbpf does the attaching */
	PerfGroups *groups;
	struct bpf_link *link;
	CustomReturn *dispatcher; /* of a user-space return probe */
	bool reads_registers;
};

/* These are attached as -e would: libbpf needs tracefs mounted, and says little of a wrong name. */
static char *spec_of_section(const char *section)
{
	static const char *const probes[] = { "kprobe", "kretprobe", "uprobe", "uretprobe",
		                              nullptr };
	g_auto(GStrv) parts = g_strsplit(section, "/", 2);

	if (g_strv_length(parts) != 2)
		return nullptr;
	if (strcmp(parts[0], "tp") == 0 || strcmp(parts[0], "tracepoint") == 0)
		return g_strdelimit(g_strdup(parts[1]), "/", ':');
	if (strcmp(parts[0], "uprobe.s") == 0)
		return g_strconcat("uprobe:", parts[1], nullptr);
	return g_strv_contains(probes, parts[0]) ? g_strjoinv(":", parts) : nullptr;
}

/* libbpf would attach these with the kernel's uretprobe, which can crash the target. */
static bool needs_kernel_uretprobe(const char *section)
{
	return g_str_has_prefix(section, "uretprobe.") ||
	       g_str_has_prefix(section, "uprobe.session");
}

static bool blame(const CustomProgram *own, GError **error)
{
	g_prefix_error(error, "in %s, SEC(\"%s\"): ", own->path,
	               bpf_program__section_name(own->program));
	return false;
}

CustomProgram *custom_program_new(struct bpf_program *program, const char *path, GError **error)
{
	g_autofree CustomProgram *own = g_new(CustomProgram, 1);
	g_autofree char *spec = spec_of_section(bpf_program__section_name(program));

	*own = (CustomProgram){ .program = program, .path = path };
	bpf_program__set_autoload(program, true);
	if (needs_kernel_uretprobe(bpf_program__section_name(program)))
		(void)fail_usage(error, "this kind of return probe can crash the target; use "
		                        "uretprobe/FILE:FUNC, which is not sleepable");
	else if (bpf_program__type(program) == BPF_PROG_TYPE_UNSPEC)
		(void)fail_usage(
			error, "this is no kind of program; use tp/, uprobe/, kprobe/ or the like");
	else if (!spec || (own->events = event_list_parse((const char *[]){ spec, nullptr },
	                                                  nullptr, nullptr, error))) {
		if (bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT)
			custom_code_force_result(program);
		own->reads_registers = custom_code_may_read_context(program);
		if (own->events && event_is_user_probe(event_list_get(own->events, 0)))
			custom_code_disable_private_stack(program);
		return g_steal_pointer(&own);
	}
	blame(own, error);
	return nullptr;
}

static bool attach_to_events(CustomProgram *own, TaskProbes *task_probes, GError **error)
{
	int fd = own->dispatcher ? custom_return_get_program_fd(own->dispatcher)
	                         : bpf_program__fd(own->program);
	struct perf_programs programs = { .fds = { fd, fd, fd }, .link = object_link_perf_event };
	g_autoptr(GArray) cpus = cpus_online(error);

	return cpus &&
	       (own->groups = perf_groups_open(own->events, cpus, false, task_probes, error)) &&
	       perf_groups_attach(own->groups, &programs, error);
}

static bool attach_with_libbpf(CustomProgram *own, GError **error)
{
	own->link = bpf_program__attach(own->program);
	if (!own->link && errno == EOPNOTSUPP)
		return fail_usage(error,
		                  "this does not say where to attach; add the place after a '/'");
	return own->link || fail(error, "cannot attach: %s; -v shows why", g_strerror(errno));
}

bool custom_program_attach(CustomProgram *own, TaskProbes *task_probes, GError **error)
{
	if (own->events && event_is_user_return_probe(event_list_get(own->events, 0)) &&
	    !(own->dispatcher =
	              custom_return_new(own->events, own->program, own->reads_registers, error)))
		return blame(own, error);
	return (own->events ? attach_to_events(own, task_probes, error)
	                    : attach_with_libbpf(own, error)) ||
	       blame(own, error);
}

void custom_program_free(CustomProgram *own)
{
	bpf_link__destroy(own->link);
	g_clear_pointer(&own->groups, perf_groups_free);
	g_clear_pointer(&own->dispatcher, custom_return_free);
	g_clear_pointer(&own->events, event_list_free);
	g_free(own);
}
