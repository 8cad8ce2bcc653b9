/* Each line of the report comes from trying the thing, not from reading settings. */
#include <stdio.h>
#include <unistd.h>

#include "base/cgroups.h"
#include "base/cpus.h"
#include "base/error.h"
#include "cmd/arguments.h"
#include "cmd/commands.h"
#include "kernel/support.h"
#include "perf/capabilities.h"
#include "perf/group.h"
#include "perf/uprobe_events.h"
#include "session/session.h"

/* Loads and attaches all that a recording of ourselves needs, and never starts it. */
static bool try_recording(const char *event, GError **error)
{
	g_autofree char *pid = g_strdup_printf("%d", getpid());
	struct session_options options = { .target.pids = (char *[]){ pid, nullptr },
		                           .events = (char *[]){ (char *)event, nullptr } };
	struct session_sink sink = { .labels = (const char *[]){ nullptr } };
	g_autoptr(Session) session = session_new(&options, &sink, error);

	return session && session_prepare(session, error);
}

static bool try_event(const char *event, GError **error)
{
	g_autoptr(GArray) cpus = cpus_online(error);
	g_autoptr(EventList) events =
		cpus ? event_list_parse((const char *[]){ event, nullptr }, nullptr, nullptr, error)
		     : nullptr;
	g_autoptr(PerfGroups) groups =
		events ? perf_groups_open(events, cpus, false, nullptr, error) : nullptr;

	return groups != nullptr;
}

static bool try_breakpoint(const char *unused, GError **error)
{
	static uint64_t watched;
	g_autofree char *event = g_strdup_printf("mem:%p/8:w", (void *)&watched);

	return try_event(event, error);
}

static bool try_uprobe_events(const char *unused, GError **error)
{
	UprobeEvents *definitions = uprobe_events_new();

	if (!definitions)
		return fail(error, "cannot write uprobe_events in tracefs: %s; run as root",
		            g_strerror(errno));
	uprobe_events_free(definitions);
	return true;
}

static bool try_cgroups(const char *unused, GError **error)
{
	g_autofree char *mount_point = cgroups_mount_point();

	return mount_point || fail(error, "cgroup v2 is not mounted; mount -t cgroup2 none DIR");
}

static bool try_clang(const char *unused, GError **error)
{
	g_autofree char *path = g_find_program_in_path(g_getenv("CLANG") ?: "clang");

	return path ||
	       fail(error, "there is no clang; install it, or give --bpf a compiled object");
}

static const struct ability {
	const char *name;
	uint64_t capabilities;
	/* Without it, the capabilities are all that it takes. */
	bool (*try)(const char *argument, GError **error);
	const char *argument;
} abilities[] = {
	{ "CPU profiles", TRACING_CAPABILITIES, try_recording, "cpu-clock" },
	{ "off-cpu and wall", TRACING_CAPABILITIES, try_recording, "off-cpu" },
	{ "hardware counters", CAPABILITY_MASK(CAP_PERFMON), try_event, "cycles" },
	{ "tracepoints", CAPABILITY_MASK(CAP_PERFMON) | CAPABILITY_MASK(CAP_SYS_ADMIN), try_event,
	  "sched:sched_process_exec" },
	{ "kprobes", CAPABILITY_MASK(CAP_PERFMON), try_event, "kprobe:kernel_restart" },
	{ "uprobes and USDT", UPROBE_CAPABILITIES, try_recording, "uprobe:libc:reboot" },
	{ "uprobes in children", CAPABILITY_MASK(CAP_SYS_ADMIN) | CAPABILITY_MASK(CAP_DAC_OVERRIDE),
	  try_uprobe_events },
	{ "breakpoints", CAPABILITY_MASK(CAP_PERFMON), try_breakpoint },
	{ "other users' stacks",
	  CAPABILITY_MASK(CAP_SYS_PTRACE) | CAPABILITY_MASK(CAP_DAC_READ_SEARCH) },
	{ "deleted libraries", CAPABILITY_MASK(CAP_CHECKPOINT_RESTORE) },
	{ "cgroup filters", 0, try_cgroups },
	{ "filters in C", 0, try_clang },
};

static bool report(const struct ability *ability)
{
	g_autoptr(GError) error = nullptr;
	g_autofree char *missing = perf_format_missing_capabilities(ability->capabilities);
	bool works = ability->try ? ability->try(ability->argument, &error) : !*missing;

	(void)printf("%-20s %s", ability->name, works ? "yes" : "no   ");
	if (!works && *missing)
		(void)printf("lacks %s; run under sudo, or grant that with setcap", missing);
	else if (error)
		(void)fputs(g_strdelimit(error->message, "\n", '\0'), stdout);
	(void)putchar('\n');
	return works;
}

int command_check(int argc, char **argv, GError **error)
{
	g_autoptr(GOptionContext) context =
		arguments_context("check", "",
	                          "Show what this host permits, and how to get the rest. Fails if "
	                          "no CPU profile can be "
	                          "taken.");
	g_auto(GStrv) operands = nullptr;
	unsigned version = support_kernel_version();

	if (!arguments_parse(context, argv, false, &operands, error))
		return ERROR_USAGE;
	if (*operands) {
		(void)fail_usage(error, "check takes no arguments; leave out '%s'", *operands);
		return ERROR_USAGE;
	}
	(void)printf("Linux %u.%u.%u, perf_event_paranoid=%d, at most %d samples a second\n\n",
	             version >> 16, version >> 8 & 0xff, version & 0xff,
	             (int)perf_sysctl("perf_event_paranoid"),
	             (int)perf_sysctl("perf_event_max_sample_rate"));

	bool can_profile = report(&abilities[0]);

	for (size_t i = 1; i < G_N_ELEMENTS(abilities); i++)
		report(&abilities[i]);
	return can_profile ? 0 : ERROR_FAILURE;
}
