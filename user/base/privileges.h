/* Gives up what an attached run no longer needs, since it goes on to parse other users' files. */
#pragma once

#include <signal.h>

/* A thread that may start before privileges_drop() must not block this signal. */
#define PRIVILEGES_SIGNAL SIGURG

/* What the process must still be able to do, as bits. Each stands for a set of capabilities. */
enum privilege {
	PRIVILEGE_WRITE_OUTPUTS = 1 << 0,
	PRIVILEGE_SIGNAL_COMMAND = 1 << 1,
	PRIVILEGE_TRACE = 1 << 2, /* call bpf(), open and map perf events, change priority */
	PRIVILEGE_READ_PROCESSES = 1 << 3,
	PRIVILEGE_READ_KERNEL_ADDRESSES = 1 << 4,
	/* CAP_SYS_ADMIN stays permitted, for privileges_set_admin_effective(). */
	PRIVILEGE_REGAIN_ADMIN = 1 << 5,
};

/*
 * Drops all capabilities but those of `retained`, a mask of enum privilege, and installs a seccomp
 * filter that fails exec with EPERM. Logs a warning if the kernel refuses either.
 *
 * Both apply to every thread and to later children, so call it after forking the command. Other
 * threads get PRIVILEGES_SIGNAL, which can make a wait fail with EINTR.
 */
void privileges_drop(unsigned retained);

/*
 * Raises or lowers CAP_SYS_ADMIN in the calling thread's effective set. Does nothing unless
 * privileges_drop() left it only permitted. Preserves errno.
 */
void privileges_set_admin_effective(bool is_effective);

/* Returns whether the calling thread's effective set has `capability`, a CAP_* number. */
bool privileges_has_capability(int capability);
