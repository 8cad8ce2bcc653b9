/* Which task this is: its IDs as hybtrace sees them, its cgroups, and its descent. */
#pragma once

#include "maps.h"

#define MAX_PID_LEVELS 33
#define MAX_CGROUP_DEPTH 32

/* The number of a struct pid in our namespace, or 0 if it has none there. */
VERIFIED_ONCE long number_in_our_namespace(__u64 address)
{
	struct pid *pid = (struct pid *)address;
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u64 level = 1; level < MAX_PID_LEVELS && level <= deepest; level++) {
		struct upid *upid = (void *)pid->numbers + level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

SHARED_INLINE __u32 task_tid(const struct task_struct *task)
{
	if (!settings.pid_namespace)
		return task->pid;
	return number_in_our_namespace((__u64)BPF_CORE_READ(task, thread_pid));
}

SHARED_INLINE __u32 task_pid(const struct task_struct *task)
{
	return settings.pid_namespace ? task_tid(task->group_leader) : task->tgid;
}

/* What gettid() tells the thread itself. */
SHARED_INLINE __u32 task_own_tid(const struct task_struct *task)
{
	__u64 level = task->thread_pid->level;

	if (!level)
		return task->pid;

	struct upid *upid = (void *)BPF_CORE_READ(task, thread_pid)->numbers +
	                    level * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(upid, nr);
}

SHARED_INLINE void task_copy_comm(char *comm, const struct task_struct *task)
{
	/* Two loads cost less than a helper. The kernel pads the name with NULs. */
	words_at(comm)[0] = words_at(task->comm)[0];
	words_at(comm)[1] = words_at(task->comm)[1];
}

SHARED_INLINE __u64 task_cgroup(const struct task_struct *task)
{
	return task->cgroups->dfl_cgrp->kn->id;
}

/* The bits of the filters' cgroups that have this ID. */
VERIFIED_ONCE long cgroup_bits(__u64 id)
{
	for (int i = 0; i < MAX_FILTER_CGROUPS && settings.cgroups[i]; i++) {
		if (settings.cgroups[i] == id)
			return 1L << i;
	}
	return 0;
}

SHARED_INLINE __u32 task_in_cgroups(const struct task_struct *task)
{
	const struct cgroup_subsys_state *state = &task->cgroups->dfl_cgrp->self;
	__u32 bits = 0;

	for (int depth = 0; depth < MAX_CGROUP_DEPTH && state; depth++) {
		bits |= cgroup_bits(state->cgroup->kn->id);
		state = state->parent;
	}
	return bits;
}

SHARED_INLINE bool is_descendant(__u32 pid)
{
	const __u64 *word = descendants_at(pid / 64);

	return word && (*word >> (pid % 64) & 1);
}

/* The command counts from its exec on; before that it is a copy of hybtrace. */
SHARED_INLINE bool task_is_of_command(const struct task_struct *task, __u32 pid)
{
	return is_descendant(pid) &&
	       (pid != control.command_pid || task->self_exec_id != control.command_exec_id);
}

/*
 * Every fork writes its child's bit, so a reused PID never inherits one, and exits need no hook.
 * sched_wakeup_new fires in the parent with interrupts disabled, so the kernel never skips this
 * program. On sched_process_fork it would, while another instance is preempted on that CPU.
 */
SEC("raw_tp/sched_wakeup_new")
int follow_fork(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *parent = bpf_get_current_task_btf();
	struct task_struct *child = (void *)context->args[0];
	__u32 parent_pid = task_pid(parent), pid = BPF_CORE_READ(child, tgid);
	bool follow = is_descendant(parent_pid);
	__u64 *word;

	if (pid == (__u32)parent->tgid)
		return 0;
	if (settings.pid_namespace)
		pid = number_in_our_namespace((__u64)BPF_CORE_READ(child, thread_pid));
	if (parent_pid == settings.own_pid && control.expecting_command) {
		control.expecting_command = 0;
		control.command_exec_id = parent->self_exec_id;
		control.command_pid = pid;
		follow = true;
	}
	word = descendants_at(pid / 64);
	if (!word || !pid)
		return 0;
	if (follow)
		__sync_fetch_and_or(word, 1ULL << (pid % 64));
	else
		__sync_fetch_and_and(word, ~(1ULL << (pid % 64)));
	return 0;
}
