#include "perf/open.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/hint.h"
#include "base/log.h"
#include "base/privileges.h"
#include "event/pmu.h"
#include "perf/capabilities.h"

#define MOST_CLOSED_IN_PLACE 4
#define CLOSE_INTERVAL_US 10000
#define SEMAPHORE_SHIFT 32 /* the uprobe PMU's ref_ctr_offset */

static struct perf_event_attr make_attr(const struct perf_request *request)
{
	const Event *event = request->event;
	struct perf_event_attr attr = request->encoding->attr;

	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.disabled = request->group_fd < 0;
	attr.enable_on_exec |= attr.disabled && request->follows_command;
	attr.inherit |= request->follows_command;
	attr.exclude_idle |= request->excludes_idle;
	if (event->probed && attr.type != PERF_TYPE_TRACEPOINT) {
		const struct event_site *site =
			request->site ? request->site : (struct event_site *)event->sites->data;

		attr.config |= site->semaphore << SEMAPHORE_SHIFT;
		attr.config1 = (uintptr_t)event->probed;
		attr.config2 = site->offset;
	}
	if (!request->samples) {
		attr.precise_ip = 0; /* x86 refuses it for an event that only counts */
		return attr;
	}
	/* No PERF_SAMPLE_PERIOD: with it, a software event overflows at every hit. */
	attr.freq = event->frequency != 0;
	attr.sample_period = attr.freq ? event->frequency : event->period;
	if (event->has_address)
		attr.sample_type |= PERF_SAMPLE_ADDR;
	/* The kernel lets a program that takes stacks attach to a precise event only with this. */
	if (attr.precise_ip)
		attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
	return attr;
}

bool perf_raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur == limit.rlim_max)
		return false;
	limit.rlim_cur = limit.rlim_max;
	return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

/* Changes what made the kernel refuse, if that leaves the same event. */
static bool adapt(const Event *event, struct perf_event_attr *attr, int number)
{
	bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;

	if (number == EMFILE)
		return perf_raise_descriptor_limit();
	if (event->most_precise && attr->precise_ip && (number == EOPNOTSUPP || number == EINVAL)) {
		attr->precise_ip--;
		return true;
	}
	/* Some kernels take no PMU in a generic event's config, and choose it by the CPU. */
	if (number == ENOENT && is_generic && attr->config > PERF_HW_EVENT_MASK) {
		attr->config &= PERF_HW_EVENT_MASK;
		return true;
	}
	return false;
}

static void log_attr(const struct perf_request *request, const struct perf_event_attr *attr)
{
	log_debug(
		"opening %s on CPU %d: type=%u config=%#llx config1=%#llx config2=%#llx bp_type=%u "
		"precise_ip=%d pinned=%d exclude_user=%d exclude_kernel=%d exclude_hv=%d "
		"exclude_idle=%d exclude_host=%d exclude_guest=%d",
		request->event->name, request->cpu, attr->type, attr->config, attr->config1,
		attr->config2, attr->bp_type, attr->precise_ip, attr->pinned, attr->exclude_user,
		attr->exclude_kernel, attr->exclude_hv, attr->exclude_idle, attr->exclude_host,
		attr->exclude_guest);
}

int perf_open_attr(const struct perf_event_attr *attr, int pid, int cpu, int group_fd)
{
	int fd;

	privileges_set_admin_effective(true);
	do
		fd = (int)syscall(SYS_perf_event_open, attr, pid, cpu, group_fd,
		                  PERF_FLAG_FD_CLOEXEC);
	while (fd < 0 && errno == EINTR);
	privileges_set_admin_effective(false);
	return fd;
}

int perf_open(const struct perf_request *request)
{
	struct perf_event_attr attr = make_attr(request);
	int fd, number;

	do {
		log_attr(request, &attr);
		fd = perf_open_attr(&attr, request->pid, request->cpu, request->group_fd);
		number = errno;
	} while (fd < 0 && adapt(request->event, &attr, number));
	errno = number;
	return fd;
}

bool perf_is_task_exiting(pid_t tid)
{
	struct perf_event_attr attr = { PERF_TYPE_SOFTWARE, sizeof(attr), PERF_COUNT_SW_DUMMY,
		                        .disabled = true };
	autoclose int fd = perf_open_attr(&attr, tid, -1, -1);

	return fd < 0 && errno == ESRCH;
}

int64_t perf_sysctl(const char *name)
{
	g_autofree char *path = g_strconcat("/proc/sys/kernel/", name, nullptr);
	g_autofree char *text = nullptr;

	return g_file_get_contents(path, &text, nullptr, nullptr)
	               ? g_ascii_strtoll(text, nullptr, 10)
	               : 0;
}

static bool explain_kprobe(const Event *event, int number, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autofree char *table = nullptr;

	g_file_get_contents("/proc/kallsyms", &table, nullptr, nullptr);
	for (char *rest = table, *line; table && (line = strtok_r(rest, "\n", &rest));) {
		char *name = strrchr(line, ' ');

		if (name && name > line && g_ascii_tolower(name[-1]) == 't')
			g_ptr_array_add(names, g_strdelimit(name + 1, "\t", '\0'));
	}
	if (g_ptr_array_find_with_equal_func(names, event->probed, g_str_equal, nullptr))
		return fail(error,
		            "the kernel does not allow %s: %s; probe a caller, or use a tracepoint",
		            event->name, g_strerror(number));

	g_autofree char *near = hint_near_names(event->probed, names);

	return fail_usage(error, "this kernel has no function '%s'%s", event->probed,
	                  *near ? near : "; it may be inlined, or in a module that is not loaded");
}

static bool explain_hardware(const struct perf_request *request, int number, GError **error)
{
	const struct perf_event_attr *attr = &request->encoding->attr;
	const char *name = request->event->name;

	if (attr->type < PERF_TYPE_MAX && !pmu_has_core())
		return fail(error,
		            "this host has no hardware counters for %s, as is usual in a virtual "
		            "machine; use cpu-clock",
		            name);
	if (number == ENOENT)
		return fail(error,
		            "this processor cannot count %s; `hybtrace list` shows what it can",
		            name);
	if (number == EBUSY)
		return fail(error,
		            "another program holds the counters that %s needs; use cpu-clock",
		            name);
	if (request->samples && attr->precise_ip)
		return fail(error,
		            "this processor cannot sample %s so precisely; use :P, or fewer p",
		            name);
	if (request->samples)
		return fail(
			error,
			"this host cannot sample %s: %s; count it with `hybtrace stat`, or read it "
			"at each tick with -e '{cpu-clock,%s}:S'",
			name, g_strerror(number), name);
	return fail(error, "this host cannot count %s: %s; check its terms and modifiers%s", name,
	            g_strerror(number), request->pid < 0 ? "" : ", or use -a");
}

bool perf_explain(const struct perf_request *request, int number, GError **error)
{
	const Event *event = request->event;
	struct rlimit limit;

	if (number == EACCES && request->follows_command && perf_sysctl("perf_event_paranoid") == 2)
		return fail(
			error,
			"no permission to count %s in the kernel; run as root, or count user space "
			"alone with -e %s:u",
			event->name, event->name);
	if ((number == EACCES || number == EPERM) &&
	    !perf_check_capabilities(
		    event->name,
		    event_is_user_probe(event) ? UPROBE_CAPABILITIES : TRACING_CAPABILITIES, error))
		return false;
	if (number == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0)
		return fail(error,
		            "%s needs more than the %ju open files allowed; raise `ulimit -n`",
		            event->name, (uintmax_t)limit.rlim_cur);
	if (event->kind == EVENT_BREAKPOINT && number == ENOSPC)
		return fail(error,
		            "the processor has no breakpoint register left for %s; use fewer",
		            event->name);
	if (request->group_fd >= 0)
		return fail(error,
		            "%s cannot be in one group with %s: %s; the PMU may have too few "
		            "counters, so "
		            "drop the braces or an event",
		            event->name, event->leader->name, g_strerror(number));
	if (number == EACCES || number == EPERM)
		return fail(error,
		            "the kernel does not permit %s despite CAP_PERFMON; check for "
		            "lockdown, seccomp or an LSM policy with `hybtrace check`",
		            event->name);
	switch (event->kind) {
	case EVENT_HARDWARE:
		return explain_hardware(request, number, error);
	case EVENT_KPROBE:
		return explain_kprobe(event, number, error);
	case EVENT_BREAKPOINT:
		return fail(
			error,
			"the processor cannot watch %s: %s; align the address to the length, and "
			"use w, rw or x",
			event->name, g_strerror(number));
	default:
		return fail(error, "cannot open %s: %s", event->name, g_strerror(number));
	}
}

void perf_add_reading(int fd, struct perf_reading *sum)
{
	struct perf_reading reading;

	if (fd < 0 || read(fd, &reading, sizeof(reading)) != sizeof(reading))
		return;
	sum->count += reading.count;
	sum->enabled += reading.enabled;
	sum->running += reading.running;
}

void perf_close_all(GArray *fds)
{
	for (unsigned i = 0; i < fds->len; i++)
		close(g_array_index(fds, int, i));
	g_array_set_size(fds, 0);
}

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

void perf_close_all_except(const int *sorted_fds, unsigned fd_count)
{
	unsigned next = 0;

	for (unsigned i = 0; i < fd_count; i++) {
		unsigned fd = sorted_fds[i];

		if (next < fd)
			close_range(next, fd - 1, 0);
		next = fd + 1;
	}
	close_range(next, ~0U, 0);
}

/* Holds the last reference to each of the sorted `fds`, once `released` reads as ended. */
static G_NORETURN void run_closer(const GArray *fds, int released)
{
	char byte;

	perf_close_all_except((const int *)fds->data, fds->len);
	while (read(released, &byte, 1) < 0 && errno == EINTR)
		;
	/* Each close holds a kernel lock that a traced fork needs, so let those run in between. */
	for (unsigned i = 0; i < fds->len; i++) {
		close(g_array_index(fds, int, i));
		usleep(CLOSE_INTERVAL_US);
	}
	_exit(0);
}

void perf_close_slow(GArray *fds)
{
	int ends[2];
	autoclose int release = -1;

	if (fds->len > MOST_CLOSED_IN_PLACE && pipe2(ends, O_CLOEXEC) == 0) {
		release = ends[1];
		g_array_append_val(fds, ends[0]);
		g_array_sort(fds, compare_fds);
		if (fork() == 0)
			run_closer(fds, ends[0]);
	}
	perf_close_all(fds);
}
