#include "base/privileges.h"

#include <errno.h>
#include <glib.h>
#include <seccomp.h>
#include <stdint.h>
#include <sys/capability.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/invoker.h"
#include "base/log.h"

#define CAPABILITY_BIT(name) (UINT64_C(1) << CAP_##name)
/* The kernel accepts CAP_SYS_ADMIN in place of each of these. */
#define IMPLIED_BY_ADMIN                                                                           \
	(CAPABILITY_BIT(BPF) | CAPABILITY_BIT(PERFMON) | CAPABILITY_BIT(CHECKPOINT_RESTORE))

#define THREAD_TIMEOUT NS_PER_SECOND
#define THREAD_POLL_INTERVAL_US 100

struct capability_sets {
	uint64_t effective, permitted;
};

/* What every thread has after privileges_drop(). */
static struct capability_sets retained_sets;

static uint64_t get_required_capabilities(unsigned privileges)
{
	uint64_t mask = 0;

	if (privileges & PRIVILEGE_WRITE_OUTPUTS)
		mask |= CAPABILITY_BIT(DAC_OVERRIDE) | CAPABILITY_BIT(FOWNER);
	if ((privileges & PRIVILEGE_WRITE_OUTPUTS) && invoker_ids(&(uid_t){}, &(gid_t){}))
		mask |= CAPABILITY_BIT(CHOWN);
	if (privileges & PRIVILEGE_SIGNAL_COMMAND)
		mask |= CAPABILITY_BIT(KILL);
	if (privileges & PRIVILEGE_TRACE)
		mask |= CAPABILITY_BIT(BPF) | CAPABILITY_BIT(PERFMON) | CAPABILITY_BIT(IPC_LOCK) |
		        CAPABILITY_BIT(SYS_NICE);
	if (privileges & PRIVILEGE_READ_PROCESSES)
		mask |= CAPABILITY_BIT(SYS_PTRACE) | CAPABILITY_BIT(DAC_READ_SEARCH) |
		        CAPABILITY_BIT(CHECKPOINT_RESTORE);
	if (privileges & PRIVILEGE_READ_KERNEL_ADDRESSES)
		mask |= CAPABILITY_BIT(SYSLOG);
	return mask;
}

/* `tid` 0 is the calling thread. Both sets are empty if the thread has exited. */
static struct capability_sets get_capabilities(pid_t tid)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, tid };
	struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3] = {};

	capget(&header, words);
	return (struct capability_sets){ (uint64_t)words[1].effective << 32 | words[0].effective,
		                         (uint64_t)words[1].permitted << 32 | words[0].permitted };
}

/* Also empties the inheritable set, and with it the ambient set. Async-signal-safe. */
static bool set_capabilities(uint64_t effective, uint64_t permitted)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct words[] = { { effective, permitted },
		                                  { effective >> 32, permitted >> 32 } };

	return capset(&header, words) == 0;
}

static struct capability_sets choose_retained_sets(unsigned privileges)
{
	uint64_t held = get_capabilities(0).effective, admin = held & CAPABILITY_BIT(SYS_ADMIN);
	uint64_t required = get_required_capabilities(privileges), missing = required & ~held;
	uint64_t effective = (held & required) | (missing & IMPLIED_BY_ADMIN ? admin : 0);

	/* Without CAP_SYS_PTRACE, /proc/PID is readable only with every capability that PID has. */
	if (missing & CAPABILITY_BIT(SYS_PTRACE))
		effective = held;
	return (struct capability_sets){
		effective, effective | (privileges & PRIVILEGE_REGAIN_ADMIN ? admin : 0)
	};
}

/* Async-signal-safe. */
static bool restrict_current_thread(void)
{
	cap_value_t capability = 0;

	/* This ends past the last capability, or at once without CAP_SETPCAP. */
	while (cap_drop_bound(capability) == 0)
		capability++;
	return set_capabilities(retained_sets.effective, retained_sets.permitted);
}

static void handle_restrict_signal(int number)
{
	int saved_errno = errno;

	restrict_current_thread();
	errno = saved_errno;
}

/* Returns how many threads there were to signal. */
static unsigned signal_unrestricted_threads(void)
{
	g_autoptr(GDir) tasks = g_dir_open("/proc/self/task", 0, nullptr);
	unsigned thread_count = 0;

	for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
		pid_t tid = (pid_t)g_ascii_strtoll(name, nullptr, 10);

		if (get_capabilities(tid).permitted & ~retained_sets.permitted)
			thread_count += tgkill(getpid(), tid, PRIVILEGES_SIGNAL) == 0;
	}
	return thread_count;
}

/*
 * A thread can change only its own capabilities, and libpsx does not know the threads that GLib
 * creates. One that is blocked in the kernel past the timeout runs the handler when it returns.
 */
static void restrict_other_threads(void)
{
	struct sigaction action = { .sa_handler = handle_restrict_signal, .sa_flags = SA_RESTART };
	uint64_t deadline = clock_now() + THREAD_TIMEOUT;

	sigaction(PRIVILEGES_SIGNAL, &action, nullptr);
	while (signal_unrestricted_threads() > 0) {
		if (clock_now() >= deadline) {
			log_warning("a blocked thread has not dropped its capabilities yet");
			return;
		}
		g_usleep(THREAD_POLL_INTERVAL_US);
	}
}

/* Returns 0 or a negative errno. libseccomp also sets no_new_privs. */
static int forbid_exec(void)
{
	/* The last two would let CAP_SYS_PTRACE run exec in another process. */
	static const int forbidden_calls[] = { SCMP_SYS(execve), SCMP_SYS(execveat),
		                               SCMP_SYS(ptrace), SCMP_SYS(process_vm_writev) };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int result = filter ? 0 : -ENOMEM;

	/* Other ABIs (i386, x32) number their calls differently, so all of their calls fail. */
	result = result ?: seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(EPERM));
	result = result ?: seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
	result = result ?: seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
	for (size_t i = 0; !result && i < G_N_ELEMENTS(forbidden_calls); i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), forbidden_calls[i], 0);
	result = result ?: seccomp_load(filter);
	seccomp_release(filter);
	return result;
}

void privileges_drop(unsigned retained)
{
	int result = forbid_exec();

	if (result != 0)
		log_warning("cannot forbid exec: %s; use a kernel with CONFIG_SECCOMP_FILTER",
		            g_strerror(-result));
	retained_sets = choose_retained_sets(retained);
	if (restrict_current_thread())
		restrict_other_threads();
	else
		log_warning("cannot drop capabilities: %s; allow capset in the security policy",
		            g_strerror(errno));
}

void privileges_set_admin_effective(bool is_effective)
{
	int saved_errno = errno;

	if (retained_sets.effective != retained_sets.permitted)
		set_capabilities(is_effective ? retained_sets.permitted : retained_sets.effective,
		                 retained_sets.permitted);
	errno = saved_errno;
}

bool privileges_has_capability(int capability)
{
	return get_capabilities(0).effective >> capability & 1;
}
