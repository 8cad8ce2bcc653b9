/*
 * One sample, as a filter sees it. This is a stable interface: members are only ever added at the
 * end, so a filter that was compiled against an older copy keeps loading.
 */
#pragma once

/* The includer supplies __u32 and its kin, from <linux/types.h> or from a vmlinux.h. */

enum hybtrace_mode {
	HYBTRACE_MODE_USER,
	HYBTRACE_MODE_KERNEL,
};

enum hybtrace_state {
	HYBTRACE_STATE_RUNNING,
	HYBTRACE_STATE_SLEEPING,
	HYBTRACE_STATE_UNINTERRUPTIBLE,
	HYBTRACE_STATE_RUNNABLE, /* waiting for a CPU */
};

struct hybtrace_sample {
	/* A filter may write these two. */
	__u64 weight; /* what the sample adds to its stack; starts as the period */
	__u64 label;  /* shown by --by label; starts as 0 */

	__u32 pid, tid, ppid; /* in hybtrace's PID namespace */
	__u32 uid, gid;
	__u32 cpu;
	__u32 event; /* the event's position on the command line, from 0 */
	__u32 mode;  /* enum hybtrace_mode */
	char comm[16];
	__u64 time; /* CLOCK_MONOTONIC, in nanoseconds */
	__u64 ip;
	__u64 addr; /* the data address, or 0 */
	__u64 period;
	__u64 cgroup; /* the cgroup v2 ID */

	__u64 args[6]; /* a probe's or a system call's arguments */
	__u64 retval;  /* a return probe's or a system call's result */
	__u64 record;  /* the kernel address of a tracepoint's record, or 0 */

	__u64 duration; /* off-cpu: nanoseconds */
	__u32 state;    /* off-cpu: enum hybtrace_state */
	__u32 reserved;
};
