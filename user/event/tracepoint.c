#include "event/tracepoint.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "event/resolve.h"

#define USUAL_MOUNT "/sys/kernel/tracing"
#define FIRST_SYSCALL_FIELD 16

struct Tracefs {
	int mount; /* or -1 */
	char *root;
	GRegex *field_line;
};

static int mount_detached(unsigned attributes)
{
	autoclose int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 ||
	    syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
}

int tracefs_open_writable_root(void)
{
	if (access(USUAL_MOUNT "/uprobe_events", W_OK) == 0)
		return open(USUAL_MOUNT, O_PATH | O_CLOEXEC);
	return mount_detached(0);
}

Tracefs *tracefs_open(GError **error)
{
	bool is_mounted = access(USUAL_MOUNT "/available_events", R_OK) == 0;
	int mount = is_mounted ? -1 : mount_detached(MOUNT_ATTR_RDONLY);

	if (!is_mounted && mount < 0) {
		(void)fail(error, "cannot read the kernel's tracepoints: %s; %s", g_strerror(errno),
		           errno == ENODEV ? "use a kernel with CONFIG_FTRACE"
		                           : "run as root, or make " USUAL_MOUNT " readable");
		return nullptr;
	}

	Tracefs *tracefs = g_new(Tracefs, 1);

	tracefs->mount = mount;
	tracefs->root =
		is_mounted ? g_strdup(USUAL_MOUNT) : g_strdup_printf("/proc/self/fd/%d", mount);
	tracefs->field_line = g_regex_new("^\\tfield:(.*?) ?\\b(\\w+)(\\[.*\\])?;\\toffset:(\\d+);"
	                                  "\\tsize:(\\d+);\\tsigned:(\\d);$",
	                                  G_REGEX_MULTILINE | G_REGEX_RAW, 0, nullptr);
	return tracefs;
}

void tracefs_free(Tracefs *tracefs)
{
	descriptor_close(&tracefs->mount);
	g_regex_unref(tracefs->field_line);
	g_free(tracefs->root);
	g_free(tracefs);
}

static char *format_path(const Tracefs *tracefs, const char *name)
{
	g_autofree char *folder = g_strdelimit(g_strdup(name), ":", '/');

	return g_strdup_printf("%s/events/%s/format", tracefs->root, folder);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *tracefs_match(Tracefs *tracefs, const char *glob)
{
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *text = nullptr;

	if (!strpbrk(glob, "*?[")) {
		g_autofree char *format = format_path(tracefs, glob);

		/* The tracer's own record types have formats, but are no tracepoints. */
		if (!g_str_has_prefix(glob, "ftrace:") && !strpbrk(glob, "./") &&
		    access(format, F_OK) == 0)
			g_ptr_array_add(names, g_strdup(glob));
		return names;
	}

	g_autofree char *path = g_build_filename(tracefs->root, "available_events", nullptr);

	if (!g_file_get_contents(path, &text, nullptr, nullptr))
		return names;
	for (char *rest = text, *name; (name = strtok_r(rest, "\n", &rest));) {
		if (fnmatch(glob, name, 0) == 0)
			g_ptr_array_add(names, g_strdup(name));
	}
	g_ptr_array_sort(names, compare_names);
	return names;
}

/* The format calls each argument of a system call 8 unsigned bytes, whatever the call takes. */
static void narrow_syscall_argument(struct event_field *field, const char *type)
{
	static const char *const signed_32[] = { "int",   "pid_t", "clockid_t", "timer_t",
		                                 "mqd_t", "key_t", "rwf_t",     "key_serial_t",
		                                 "__s32", nullptr };
	static const char *const unsigned_32[] = { "unsigned", "unsigned int", "u32",   "__u32",
		                                   "uid_t",    "gid_t",        "qid_t", nullptr };
	static const char *const signed_64[] = { "long", "off_t", "loff_t", nullptr };

	field->is_signed = g_strv_contains(signed_32, type) || g_strv_contains(signed_64, type);
	if (g_strv_contains(signed_32, type) || g_strv_contains(unsigned_32, type) ||
	    (g_str_has_prefix(type, "enum ") && !strchr(type, '*')))
		field->size = 4;
	else if (strcmp(type, "umode_t") == 0)
		field->size = 2;
}

static enum field_kind classify(const Event *event, const char *type, unsigned size)
{
	if (strcmp(type, "__data_loc char[]") == 0)
		return FIELD_DATA_LOC;
	if (strcmp(type, "__rel_loc char[]") == 0)
		return FIELD_REL_LOC;
	if (g_str_has_prefix(type, "char[") && size)
		return FIELD_ARRAY;
	if (strcmp(type, "char *") == 0)
		return event->syscall ? FIELD_USER_STRING : FIELD_KERNEL_STRING;
	if (strchr(type, '[') || g_str_has_prefix(type, "__data_loc"))
		return FIELD_OPAQUE;
	return size == 1 || size == 2 || size == 4 || size == 8 ? FIELD_NUMBER : FIELD_OPAQUE;
}

static void add_field(Event *event, const GMatchInfo *match)
{
	g_auto(GStrv) parts = g_match_info_fetch_all(match);
	struct event_field field = {
		.offset = strtoul(parts[4], nullptr, 10),
		.size = strtoul(parts[5], nullptr, 10),
		.is_signed = *parts[6] == '1',
	};

	/*
	 * BPF finds a pointer in place of the common fields, and for a system call it gets only
	 * the number and the arguments or the result.
	 */
	if (g_str_has_prefix(parts[2], "common_") ||
	    (event->syscall && g_str_has_prefix(parts[1], "__data_loc")))
		return;
	field.name = g_strdup(parts[2]);
	field.type = g_strconcat(parts[1], parts[3], nullptr);

	const char *type = field.type + (g_str_has_prefix(field.type, "const ") ? 6 : 0);

	field.kind = classify(event, type, field.size);
	if (event->syscall == SYSCALL_ENTER && field.offset >= FIRST_SYSCALL_FIELD) {
		narrow_syscall_argument(&field, type);
		event->syscall_args++;
	}
	g_array_append_val(event->fields, field);
}

bool tracepoint_resolve(Event *event, Tracefs *tracefs, const char *name, GError **error)
{
	g_autofree char *path = format_path(tracefs, name);
	g_autofree char *format = nullptr;
	g_autoptr(GMatchInfo) match = nullptr;
	const char *id;

	if (!g_file_get_contents(path, &format, nullptr, nullptr) ||
	    !(id = strstr(format, "\nID: ")))
		return fail(error, "cannot read the format of %s; run as root", name);
	event->kind = EVENT_TRACEPOINT;
	event_add_encoding(event, PERF_TYPE_TRACEPOINT, strtoul(id + strlen("\nID: "), nullptr, 10),
	                   nullptr);
	if (g_str_has_prefix(name, "syscalls:sys_enter_"))
		event->syscall = SYSCALL_ENTER;
	else if (g_str_has_prefix(name, "syscalls:sys_exit_"))
		event->syscall = SYSCALL_EXIT;
	g_regex_match(tracefs->field_line, format, 0, &match);
	for (; g_match_info_matches(match); g_match_info_next(match, nullptr))
		add_field(event, match);
	return true;
}
