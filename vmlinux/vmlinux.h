/* The kernel types that hybtrace reads. CO-RE finds each member in the running kernel. */
#pragma once

#include "arch.h"

typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

/* Fixed by the kernel's ABI. */

enum {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_PROG_ARRAY = 3,
	BPF_MAP_TYPE_PERF_EVENT_ARRAY = 4,
	BPF_MAP_TYPE_RINGBUF = 27,
};

#define BPF_F_MMAPABLE 1024
#define BPF_F_CURRENT_CPU 0xffffffffULL
#define BPF_RB_FORCE_WAKEUP 2

#define PF_IO_WORKER 0x10
#define PF_USER_WORKER 0x4000
#define PF_KTHREAD 0x200000
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000
#define VM_EXEC 0x4
#define MAP_FIXED 0x10
#define MREMAP_FIXED 0x2
#define RWSEM_WRITER_LOCKED 1
#define PR_TASK_PERF_EVENTS_DISABLE 31
#define PR_TASK_PERF_EVENTS_ENABLE 32

struct pt_regs {
	__u64 words[PT_REGS_WORDS];
};

struct bpf_perf_event_data {
	struct pt_regs regs;
	__u64 sample_period;
	__u64 addr;
};

struct bpf_perf_event_value {
	__u64 counter, enabled, running;
};

struct bpf_raw_tracepoint_args {
	__u64 args[0];
};

struct bpf_iter__task {
	void *meta;
	struct task_struct *task;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct cred {
	struct {
		unsigned int val;
	} uid, gid;
};

struct xol_area {
	unsigned long vaddr;
};

struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	bool chained;
	struct return_instance *next;
};

struct uprobe_task {
	struct return_instance *return_instances;
	void *active_uprobe;
	unsigned long vaddr;
	unsigned long xol_vaddr;
};

struct rw_semaphore {
	struct {
		long counter;
	} count;
};

struct dentry {
	struct qstr {
		const unsigned char *name;
	} d_name;
};

struct file {
	struct path {
		struct dentry *dentry;
	} f_path;
};

struct mm_struct {
	struct rw_semaphore mmap_lock;
	unsigned long exec_vm;
	unsigned long start_brk, brk, start_stack;
	struct file *exe_file;
	struct uprobes_state {
		struct xol_area *xol_area;
	} uprobes_state;
};

struct vm_area_struct {
	struct mm_struct *vm_mm;
	unsigned long vm_flags;
};

enum mod_mem_type {
	MOD_TEXT = 0,
	MOD_INIT_TEXT = 4
};

struct module {
	char name[56];
	struct module_layout {
		void *base;
		unsigned int size;
	} core_layout, init_layout;
	struct module_memory {
		void *base;
		unsigned int size;
	} mem[MOD_INIT_TEXT + 1];
};

struct thread_struct {
#ifdef ARCH_X86_64
	unsigned long fsbase;
#else
	struct {
		unsigned long tp_value;
	} uw;
#endif
};

struct sched_entity {
	__u64 sum_exec_runtime;
};

struct task_struct {
	unsigned int __state;
	unsigned int flags;
	int on_cpu;
	struct sched_entity se;
	int exit_state;
	struct mm_struct *mm;
	unsigned int in_execve : 1;
	int pid, tgid;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	unsigned long nvcsw, nivcsw;
	__u64 start_time;
	const struct cred *cred;
	char comm[16];
	unsigned long sas_ss_sp, sas_ss_size;
	__u64 self_exec_id;
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

/* The type of the helper's variant for sleepable programs, on kernels that have one. */
typedef __u64 (*btf_bpf_get_task_stack_sleepable)(struct task_struct *, void *, __u32, __u64);

#pragma clang attribute pop
