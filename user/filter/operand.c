#include "filter/operand.h"

#include <stddef.h>
#include <string.h>

#include "base/error.h"
#include "base/hint.h"
#include "candidate.h"

#define MEMBER(member)                                                                             \
	.offset = offsetof(struct candidate, member),                                              \
	.size = sizeof(((struct candidate *)0)->member)

/* By enum hybtrace_mode and enum hybtrace_state. */
static const char *const modes[] = { "user", "kernel", nullptr };
static const char *const states[] = { "running", "sleeping", "uninterruptible", "runnable",
	                              nullptr };

static const struct {
	const char *name;
	struct operand operand;
} members[] = {
	{ "pid", { OPERAND_NUMBER, MEMBER(sample.pid), .is_about_task = true } },
	{ "tid", { OPERAND_NUMBER, MEMBER(sample.tid), .is_about_task = true } },
	{ "ppid",
	  { OPERAND_NUMBER, MEMBER(sample.ppid), .gathers = GATHER_PPID, .is_about_task = true } },
	{ "uid",
	  { OPERAND_NUMBER, MEMBER(sample.uid), .gathers = GATHER_IDS, .is_about_task = true } },
	{ "gid",
	  { OPERAND_NUMBER, MEMBER(sample.gid), .gathers = GATHER_IDS, .is_about_task = true } },
	{ "comm",
	  { OPERAND_TEXT, .kind = FIELD_ARRAY, MEMBER(sample.comm), .gathers = GATHER_COMM,
	    .is_about_task = true } },
	{ "cgroup", { OPERAND_CGROUP, MEMBER(in_cgroups), .is_about_task = true } },
	{ "cpu", { OPERAND_NUMBER, MEMBER(sample.cpu) } },
	{ "mode", { OPERAND_CHOICE, MEMBER(sample.mode), .choices = modes, .gathers = GATHER_IP } },
	{ "ip", { OPERAND_ADDRESS, MEMBER(sample.ip), .gathers = GATHER_IP } },
	{ "addr", { OPERAND_ADDRESS, MEMBER(sample.addr) } },
	{ "period", { OPERAND_NUMBER, MEMBER(sample.period) } },
	{ "duration",
	  { OPERAND_DURATION, MEMBER(sample.duration), .gathers = GATHER_DURATION,
	    .is_known_late = true } },
	{ "state",
	  { OPERAND_CHOICE, MEMBER(sample.state), .choices = states, .gathers = GATHER_STATE,
	    .is_known_late = true } },
};

/* 0 to 5 for arg0 to arg5, else -1. */
static int argument_number(const char *name)
{
	bool matches = g_str_has_prefix(name, "arg") && name[3] >= '0' &&
	               name[3] < '0' + MAX_PROBE_ARGS && !name[4];

	return matches ? name[3] - '0' : -1;
}

static bool from_field(struct operand *operand, const struct event_field *field, GError **error)
{
	if (!field)
		return true;
	if (field->kind == FIELD_OPAQUE)
		return fail_usage(error, "args.%s is a %s, neither a number nor text; use --bpf",
		                  field->name, field->type);
	*operand = (struct operand){
		.type = strchr(field->type, '*') ? OPERAND_ADDRESS : OPERAND_NUMBER,
		.in_record = true,
		.kind = field->kind,
		.offset = field->offset,
		.size = field->size,
		.is_signed = field->is_signed,
	};
	if (field->kind != FIELD_NUMBER)
		operand->type = OPERAND_TEXT;
	return true;
}

static void from_register(struct operand *operand, size_t offset)
{
	*operand = (struct operand){ OPERAND_NUMBER, .offset = offset, .size = sizeof(__u64),
		                     .is_signed = true, .gathers = GATHER_ARGS };
}

static bool find_argument(struct operand *operand, const Event *event, unsigned number,
                          GError **error)
{
	if (number < event->syscall_args)
		return from_field(operand,
		                  &g_array_index(event->fields, struct event_field,
		                                 event->fields->len - event->syscall_args + number),
		                  error);
	/* When a function returns, its arguments' registers hold something else. */
	if (!event->probed || event->is_return)
		return true;
	from_register(operand, offsetof(struct candidate, sample.args) + number * sizeof(__u64));
	for (unsigned i = 0; event->kind == EVENT_USDT && i < event->sites->len; i++) {
		const struct probe_arg *arg =
			&g_array_index(event->sites, struct event_site, i).args[number];

		if (arg->kind == PROBE_ARG_NONE)
			return fail_usage(error, "%s has no arg%u that can be read", event->name,
			                  number);
		operand->is_signed = arg->is_signed;
	}
	return true;
}

static bool find_plain(struct operand *operand, const Event *event, const char *name,
                       GError **error)
{
	static const char *const of_an_instant[] = { "mode", "ip", "addr", nullptr };
	bool waits = event->kind == EVENT_OFF_CPU || event->kind == EVENT_WALL;
	int argument = argument_number(name);

	*operand = (struct operand){ OPERAND_ABSENT };
	if (g_str_has_prefix(name, "args."))
		return from_field(operand, event_find_field(event, name + strlen("args.")), error);
	if (argument >= 0)
		return find_argument(operand, event, argument, error);
	if (strcmp(name, "retval") == 0 && event->syscall == SYSCALL_EXIT)
		return from_field(operand, event_find_field(event, "ret"), error);
	if (strcmp(name, "retval") == 0 && event->is_return)
		from_register(operand, offsetof(struct candidate, sample.retval));
	if (event->only_counts && g_strv_contains(of_an_instant, name))
		return fail_usage(
			error,
			"%s is read when a thread leaves its CPU, so it has no %s; use :u or "
			":k, or `hybtrace record`",
			event->name, name);
	for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
		if (strcmp(name, members[i].name) == 0 &&
		    (waits || !members[i].operand.is_known_late))
			*operand = members[i].operand;
	}
	return true;
}

static void point_to_text(struct operand *operand, enum field_kind kind)
{
	operand->type = OPERAND_TEXT;
	operand->kind = kind;
}

bool operand_follow(struct operand *operand, const Event *event)
{
	if (operand->gathers != GATHER_ARGS || operand->size != sizeof(__u64))
		return false;
	point_to_text(operand,
	              event->kind == EVENT_KPROBE ? FIELD_KERNEL_STRING : FIELD_USER_STRING);
	return true;
}

static bool convert(struct operand *operand, const Event *event, const char *type, GError **error)
{
	static const char *const integers[] = {
		"u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64"
	};
	bool holds_number = operand->kind == FIELD_NUMBER || operand->kind == FIELD_KERNEL_STRING ||
	                    operand->kind == FIELD_USER_STRING;
	bool in_kernel = event->kind == EVENT_KPROBE || (operand->in_record && !event->syscall);

	if (!holds_number || !(operand->in_record || operand->gathers == GATHER_ARGS))
		return fail_usage(error,
		                  "only a number or a pointer from the event can take a type");
	if (strcmp(type, "string") == 0 || strcmp(type, "ustring") == 0) {
		point_to_text(operand,
		              in_kernel && *type != 'u' ? FIELD_KERNEL_STRING : FIELD_USER_STRING);
		return operand->size == sizeof(__u64) ||
		       fail_usage(error, "this field is too narrow to point to text");
	}
	for (size_t i = 0; i < G_N_ELEMENTS(integers); i++) {
		if (strcmp(type, integers[i]) != 0)
			continue;
		operand->type = OPERAND_NUMBER;
		operand->kind = FIELD_NUMBER;
		operand->size = MIN(operand->size, 1U << i / 2);
		operand->is_signed = *type == 's';
		return true;
	}
	return fail_usage(error, "'%s' is no type; use s8 to s64, u8 to u64, string or ustring",
	                  type);
}

bool operand_find(struct operand *operand, const Event *event, const char *name, GError **error)
{
	const char *colon = strchr(name, ':');
	g_autofree char *plain = colon ? g_strndup(name, colon - name) : nullptr;

	if (!find_plain(operand, event, colon ? plain : name, error))
		return false;
	return !colon || operand->type == OPERAND_ABSENT ||
	       convert(operand, event, colon + 1, error);
}

/* What it takes for a well-spelt field to exist, or null. */
static const char *requirement_of(const char *name, bool has_tracepoint)
{
	if (argument_number(name) >= 0)
		return "an entry probe, or a system call that has that argument";
	if (strcmp(name, "retval") == 0)
		return "a return probe, or a syscalls:sys_exit tracepoint";
	if (strcmp(name, "duration") == 0 || strcmp(name, "state") == 0)
		return "-e off-cpu or -e wall";
	return g_str_has_prefix(name, "args.") && !has_tracepoint ? "a tracepoint" : nullptr;
}

bool operand_fail_absent(const EventList *events, unsigned first, unsigned end, const char *name,
                         GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *plain = g_strndup(name, strcspn(name, ":"));
	bool has_tracepoint = false;

	for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
		g_ptr_array_add(names, g_strdup(members[i].name));
	g_ptr_array_add(names, g_strdup("retval"));
	g_ptr_array_add(names, g_strdup("arg0"));
	for (unsigned i = first; i < end; i++) {
		const GArray *fields = event_list_get(events, i)->fields;

		has_tracepoint |= event_list_get(events, i)->kind == EVENT_TRACEPOINT;
		for (unsigned j = 0; j < fields->len; j++)
			g_ptr_array_add(
				names,
				g_strconcat("args.",
			                    g_array_index(fields, struct event_field, j).name,
			                    nullptr));
	}
	if (requirement_of(plain, has_tracepoint))
		return fail_usage(error, "%s needs %s", plain,
		                  requirement_of(plain, has_tracepoint));

	g_autofree char *near = hint_near_names(plain, names);
	const char *otherwise =
		g_str_has_prefix(plain, "args.")
			? "; `hybtrace list EVENT` shows a tracepoint's fields"
			: "; use pid, tid, ppid, uid, gid, cpu, comm, cgroup, mode, "
			  "ip, addr, period or args.NAME";

	return fail_usage(error, "there is no field '%s'%s", plain, *near ? near : otherwise);
}
