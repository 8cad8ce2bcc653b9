/*
 * Detects the changes to an address space that no program observed: the kernel can skip
 * a program, and some changes write no maple tree. Every change happens in a write section of the
 * mmap lock, and mm_lock_seq numbers those sections from 1.
 *
 * space_watch.observed_sections describes the latest run of consecutive observed sections. Its low
 * half is the section before the run. Its high half is the run's last section plus a hash of the
 * owner, so that another address space in the same watch does not match.
 */
#pragma once

#include "maps.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Advances when a section begins and when it ends. */
struct mm_struct___seqcount {
	struct {
		unsigned int sequence;
	} mm_lock_seq;
};

/* Older kernels format a cgroup path at each hit of this tracepoint, under a global lock. */
struct trace_event_raw_mmap_lock___id {
	__u64 memcg_id;
};

/* Tracepoints that run with preemption enabled are protected by SRCU-fast, which has this member.
 */
struct srcu_struct___fast {
	void *srcu_ctrp;
};

#pragma clang attribute pop

/* Returns true if the kernel numbers its write sections, and can trace them cheaply. */
SHARED_INLINE bool has_section_numbers(void)
{
	return bpf_core_field_exists(struct mm_struct___seqcount, mm_lock_seq) &&
	       bpf_core_field_exists(struct trace_event_raw_mmap_lock___id, memcg_id);
}

SHARED_INLINE __u32 read_section_seqcount(const struct mm_struct *mm)
{
	return READ_ONCE(((const struct mm_struct___seqcount *)mm)->mm_lock_seq.sequence);
}

/* Requires has_section_numbers(). */
SHARED_INLINE __u32 count_completed_sections(const struct mm_struct *mm)
{
	return read_section_seqcount(mm) / 2;
}

SHARED_INLINE bool is_in_write_section(const struct mm_struct *mm)
{
	if (has_section_numbers())
		return read_section_seqcount(mm) & 1;
	return bpf_core_field_exists(mm->mmap_lock.count) &&
	       (mm->mmap_lock.count.counter & RWSEM_WRITER_LOCKED);
}

/* The verifier allows no arithmetic on a pointer, but takes a difference of two as a number. */
SHARED_INLINE __u64 hash_mm_address(const struct mm_struct *mm)
{
	return hash_mix(0, (__u64)mm - (__u64)&control);
}

/* Includes the PID, because a new process often reuses the mm_struct of one that has exited. */
SHARED_INLINE __u32 hash_section_owner(const struct task_struct *task, const struct mm_struct *mm)
{
	return hash_mix(hash_mm_address(mm), task->tgid);
}

/* The run may end at the last completed section, or at the one in progress. */
SHARED_INLINE __u32 decode_last_unobserved(__u64 observed_sections, __u32 owner, __u32 completed)
{
	__u32 run_end = (__u32)(observed_sections >> 32) - owner;

	return run_end - completed <= 1 ? (__u32)observed_sections : completed;
}

/*
 * Returns the number of the last completed section that was not observed. Without section numbers
 * it returns 0, or a new value at each call if the kernel may skip a preempted program.
 */
SHARED_INLINE __u32 find_last_unobserved_section(const struct space_watch *watch,
                                                 const struct task_struct *task,
                                                 const struct mm_struct *mm)
{
	if (!has_section_numbers())
		return bpf_core_field_exists(struct srcu_struct___fast, srcu_ctrp)
		               ? (__u32)bpf_ktime_get_ns() | 1U << 31
		               : 0;

	__u32 completed = count_completed_sections(mm);

	return decode_last_unobserved(READ_ONCE(watch->observed_sections),
	                              hash_section_owner(task, mm), completed);
}

/* Marks the section in progress as observed. `task` must hold the write lock of `mm`. */
SHARED_INLINE void mark_section_observed(struct space_watch *watch, const struct task_struct *task,
                                         const struct mm_struct *mm)
{
	__u32 owner = hash_section_owner(task, mm), completed = count_completed_sections(mm);
	__u32 unobserved =
		decode_last_unobserved(READ_ONCE(watch->observed_sections), owner, completed);

	WRITE_ONCE(watch->observed_sections, (__u64)(owner + completed + 1) << 32 | unobserved);
}
