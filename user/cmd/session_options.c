#include "cmd/session_options.h"

/* As file names, values keep their bytes whatever the locale is. */
#define TEXT G_OPTION_ARG_FILENAME
#define TEXTS G_OPTION_ARG_FILENAME_ARRAY
#define FLAG G_OPTION_ARG_NONE

void target_options_add(struct target_options *options, GOptionContext *context)
{
	const GOptionEntry entries[] = {
		{ "filter", 0, 0, TEXTS, &options->filters, "Trace what matches, such as pid=123",
		  "EXPR" },
		{ "bpf", 0, 0, TEXTS, &options->custom_filters,
		  "Keep only what this BPF filter keeps: an object or C source", "FILE" },
		{ "bpf-set", 0, 0, TEXTS, &options->custom_settings,
		  "Set a const volatile global of a BPF filter", "NAME=VALUE" },
		{ "bpf-dump", 0, 0, TEXTS, &options->custom_dumps,
		  "Print a map of a BPF filter at the end", "MAP" },
		{ "pid", 'p', 0, TEXTS, &options->pids,
		  "Trace these processes; a COMMAND then only sets the duration", "PID,..." },
		{ "children", 0, 0, FLAG, &options->children,
		  "With -p, also trace their descendants, present and future" },
		{ "subprocesses", 0, 0, FLAG, &options->children, "The same as --children" },
		{ "tid", 't', 0, TEXTS, &options->tids, "Trace these threads", "TID,..." },
		{ "all-cpus", 'a', 0, FLAG, &options->all, "Trace everything" },
		{ "cpu", 'C', 0, TEXT, &options->cpus, "Trace these CPUs", "CPUS" },
		{ "cgroup", 'G', 0, TEXT, &options->cgroup, "Trace this cgroup and those below it",
		  "PATH" },
		{ "uid", 'u', 0, TEXT, &options->user, "Trace this user's processes", "USER" },
		{ "idle", 0, 0, FLAG, &options->idle, "Include idle CPUs" },
		{ "duration", 'd', 0, TEXT, &options->duration, "End after this long, such as 10s",
		  "DURATION" },
		{ "as-root", 0, 0, FLAG, &options->as_root,
		  "Under sudo, run COMMAND as root, not as the calling user" },
		G_OPTION_ENTRY_NULL,
	};

	g_option_context_add_main_entries(context, entries, nullptr);
}

void target_options_clear(struct target_options *options)
{
	g_strfreev(options->command);
	g_strfreev(options->filters);
	g_strfreev(options->custom_filters);
	g_strfreev(options->custom_settings);
	g_strfreev(options->custom_dumps);
	g_strfreev(options->pids);
	g_strfreev(options->tids);
	g_free(options->cpus);
	g_free(options->cgroup);
	g_free(options->user);
	g_free(options->duration);
}

static gboolean ignore(const char *option, const char *value, void *data, GError **error)
{
	return TRUE;
}

void session_options_add(struct session_options *options, GOptionContext *context)
{
	const GOptionEntry entries[] = {
		{ "event", 'e', 0, TEXTS, &options->events,
		  "Sample these events (default cpu-clock); see 'hybtrace list'", "EVENTS" },
		{ "freq", 'F', 0, TEXT, &options->frequencies,
		  "Samples a second, for each event (default 999)", "HZ,..." },
		{ "count", 'c', 0, TEXT, &options->periods, "Events a sample, for each event",
		  "PERIOD,..." },
		{ "weight", 0, 0, TEXT, &options->weight,
		  "Sum args.NAME, argN or retval in place of the count", "FIELD" },
		{ "stacks", 0, 0, TEXT, &options->stacks, "both (default), user, kernel or none",
		  "WHICH" },
		{ "max-depth", 0, 0, TEXT, &options->max_depth,
		  "Most user frames in a stack (default 512)", "N" },
		{ "unwind", 0, 0, TEXT, &options->unwind, "hybrid (default), user or fp",
		  "METHOD" },
		{ "no-python", 0, 0, G_OPTION_ARG_NONE, &options->no_python,
		  "Show the Python interpreter's own frames, not its functions" },
		/* perf needs these for stacks, so fingers type them. */
		{ "stack-traces", 'g', G_OPTION_FLAG_HIDDEN | G_OPTION_FLAG_NO_ARG,
		  G_OPTION_ARG_CALLBACK, ignore },
		{ "call-graph", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_CALLBACK, ignore },
		G_OPTION_ENTRY_NULL,
	};

	target_options_add(&options->target, context);
	g_option_context_add_main_entries(context, entries, nullptr);
	namer_options_register(&options->names, g_option_context_get_main_group(context));
}

void session_options_add_timing(struct session_options *options, GOptionContext *context)
{
	const GOptionEntry entries[] = {
		{ "interval", 'I', 0, TEXT, &options->interval, "Take a snapshot this often",
		  "DURATION" },
		{ "paused", 0, 0, FLAG, &options->paused, "Count nothing until 'enable' comes" },
		{ "control", 0, 0, TEXT, &options->control,
		  "Obey enable, disable, snapshot, stop and ping", "fifo:CTL[,ACK]" },
		{ "gate", 0, 0, TEXT, &options->gate,
		  "Count a thread only between its own perf prctl calls", "prctl" },
		{ "gate-on", 0, 0, TEXT, &options->gate_on,
		  "Count a thread only from this event...", "EVENT" },
		{ "gate-off", 0, 0, TEXT, &options->gate_off, "...until this one", "EVENT" },
		{ "flight", 0, 0, TEXT, &options->flight, "Keep only the last DURATION",
		  "DURATION" },
		{ "trigger", 0, 0, TEXT, &options->trigger,
		  "Write the flight recorder at this event", "'EVENT [if EXPR]'" },
		{ "hold-off", 0, 0, TEXT, &options->hold_off,
		  "Least time between triggers (default: --flight, or 1s if more)", "DURATION" },
		G_OPTION_ENTRY_NULL,
	};

	g_option_context_add_main_entries(context, entries, nullptr);
}

void session_options_clear(struct session_options *options)
{
	char *texts[] = { options->periods,  options->frequencies, options->weight,
		          options->stacks,   options->unwind,      options->max_depth,
		          options->interval, options->control,     options->gate,
		          options->gate_on,  options->gate_off,    options->flight,
		          options->trigger,  options->hold_off };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		g_free(texts[i]);
	g_strfreev(options->events);
	target_options_clear(&options->target);
	namer_options_clear(&options->names);
}
