/*
 * Generations of an address space. Within one, an address means one offset in one file, so rules
 * and counts that are keyed by it can never be stale. A generation ends when a program here sees
 * code being mapped, and after a change that none of them observed.
 */
#pragma once

#include "count.h"
#include "task.h"
#include "write_sections.h"

#define PROT_EXEC 0x4
#define READ_IMPLIES_EXEC 0x400000
/* An overlap check of more regions than this assumes that there is an overlap. */
#define MAX_CHECKED_REGIONS 512
#define MAX_SPECULATIVE_TRIPS 64

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ma_state___write {
	void *tree;
	unsigned long index, last;
};

struct mm_struct___maple_tree {
	struct {
		void *ma_root;
	} mm_mt;
};

struct task_struct___personality {
	unsigned int personality;
};

#pragma clang attribute pop

/*
 * A process is its PID, start time and exec count, so neither exec nor PID reuse meets old state.
 */
SHARED_INLINE __u64 space_generation(const struct task_struct *task, __u32 changes,
                                     __u32 code_pages, __u32 unobserved_section)
{
	__u64 hash = hash_mix(hash_mix(0, task->tgid), task->group_leader->start_time);

	hash = hash_mix(hash_mix(hash, task->self_exec_id), (__u64)changes << 32 | code_pages);
	return hash_mix(hash, unobserved_section);
}

SHARED_INLINE __u32 space_watch_index(const struct mm_struct *mm)
{
	return hash_mm_address(mm) % SPACE_WATCHES;
}

SHARED_INLINE void space_watch_trip(struct space_watch *watch)
{
	WRITE_ONCE(watch->armed, 0);
	__sync_fetch_and_add(&watch->changes, 1);
}

SHARED_INLINE void space_stamp(const struct task_struct *task, const struct mm_struct *mm,
                               struct space_stamp *stamp)
{
	__u32 index = space_watch_index(mm);
	struct space_watch *watch = space_watches_at(index);
	__u32 code_pages = mm->exec_vm;

	if (!watch)
		return;
	stamp->watch = index;
	stamp->first_stack = mm->start_stack;
	stamp->changes = READ_ONCE(watch->changes);
	stamp->data_writes = READ_ONCE(watch->data_writes);
	stamp->unobserved_section = find_last_unobserved_section(watch, task, mm);
	if (!READ_ONCE(watch->armed)) {
		watch->code_pages = code_pages;
		/* A full barrier: a writer sees the watch armed, or we see its lock. */
		__sync_lock_test_and_set(&watch->armed, 1);
		/* Its mapping record may be yet to come, so this generation ends at once. */
		if (is_in_write_section(mm))
			space_watch_trip(watch);
	}
	stamp->generation =
		space_generation(task, stamp->changes, code_pages, stamp->unobserved_section);
}

/* One write to a maple tree by the current task. */
struct tree_write {
	struct task_struct *task;
	const struct mm_struct *mm;
	struct space_watch *watch;
	const struct ma_state___write *state;
	const struct vm_area_struct *area; /* the stored entry; null for an erasure */
};

/* Other maple trees hold other things, which then do not point back at this mm. */
SHARED_INLINE bool is_code_of(const struct vm_area_struct *area, const struct mm_struct *mm)
{
	return area && (BPF_CORE_READ(area, vm_flags) & VM_EXEC) &&
	       BPF_CORE_READ(area, vm_mm) == mm;
}

SHARED_INLINE bool is_write_to_vma_tree(const struct tree_write *write)
{
	const struct ma_state___write *state = write->state;

	return BPF_CORE_READ(state, tree) ==
	       &((const struct mm_struct___maple_tree *)write->mm)->mm_mt;
}

struct overlap_check {
	__u64 generation, start, end;
	bool has_overlap;
};

/* Returns true if [start, end) overlaps a range in the `spaces` block at `block_index`. */
VERIFIED_ONCE long overlaps_block(__u64 block_index, __u64 start, __u64 end)
{
	const struct lessons *lessons = taught_at(0);
	struct range range;

	if (!lessons || !block_index)
		return false;
	lessons_read_range(&lessons->spaces, block_index, end - 1, &range);
	return range.start < end && range.end > start;
}

static long check_region_overlap(__u32 index, struct overlap_check *check)
{
	const struct lessons *lessons = taught_at(0);
	__u64 key = hash_region_key(check->generation, check->start + index * REGION_SIZE);

	check->has_overlap = lessons && overlaps_block(shelf_find(&lessons->spaces, key),
	                                               check->start, check->end);
	return (long)bounded(check->has_overlap, 2);
}

/* Returns true if [start, end) may overlap a range that has been loaded for `generation`. */
VERIFIED_ONCE long overlaps_loaded_code(__u64 generation, __u64 start, __u64 end)
{
	const struct lessons *lessons = taught_at(0);
	struct overlap_check check = { generation, start, end };
	__u64 region_count = (end - 1) / REGION_SIZE - start / REGION_SIZE + 1;

	if (!lessons)
		return false;

	__u64 block_index = shelf_find(&lessons->spaces, generation);

	if (!lessons_is_split(&lessons->spaces, block_index))
		return overlaps_block(block_index, start, end);
	if (region_count > MAX_CHECKED_REGIONS)
		return true;
	bpf_loop(region_count, check_region_overlap, &check, 0);
	return check.has_overlap;
}

/*
 * Until the ranges of `generation` are loaded, any MAP_FIXED may replace code. The limit lets a
 * process that only maps data that way keep a generation long enough to load it.
 */
SHARED_INLINE bool may_replace_unloaded_code(const struct tree_write *write, __u64 generation)
{
	const __u64 *regs = (const __u64 *)bpf_task_pt_regs(write->task);
	const __u8 arguments[] = PT_REGS_SYSCALL_ARGUMENTS;
	const struct lessons *tables = taught_at(0);

	return write->watch->speculative_trips < MAX_SPECULATIVE_TRIPS &&
	       arch_syscall(regs) == SYSCALL_MMAP && (regs[arguments[3]] & MAP_FIXED) && tables &&
	       !shelf_find(&tables->spaces, generation);
}

/*
 * Without section numbers, an mprotect of a whole VMA can make data executable with no trace, as
 * exec_vm excludes writable code. So the generation ends when the data replaces the code.
 */
SHARED_INLINE void observe_data_write(const struct tree_write *write)
{
	const struct ma_state___write *state = write->state;
	struct space_watch *watch = write->watch;

	if (!write->area || !is_write_to_vma_tree(write))
		return;
	/* The atomic add precedes the look-up of ranges that user space may be loading. */
	__sync_fetch_and_add(&watch->data_writes, 1);

	struct data_range_record record = { .start = BPF_CORE_READ(state, index),
		                            .end = BPF_CORE_READ(state, last) + 1 };
	__u64 generation = space_generation(write->task, watch->changes, watch->code_pages, 0);

	if (may_replace_unloaded_code(write, generation)) {
		watch->speculative_trips++;
		space_watch_trip(watch);
		return;
	}
	if (!overlaps_loaded_code(generation, record.start, record.end))
		return;
	space_watch_trip(watch);
	/* User space drops the range, so that the next write there ends no generation. */
	record.header = (struct record_header){ RECORD_DATA_RANGE, .detail = task_pid(write->task),
		                                .id = bpf_ktime_get_ns() };
	ring_send(&record, sizeof(record), false);
}

SHARED_INLINE void report_moved_code(const struct task_struct *task)
{
	struct record_header record = { RECORD_MOVED_CODE, .detail = task_pid(task),
		                        .id = bpf_ktime_get_ns() };

	if (!ring_send(&record, sizeof(record), true))
		__sync_lock_test_and_set(&control.missed_code_move, 1);
}

/* A space that has had no sample since its last change pays for no look at the VMA. */
SEC("raw_tp/ma_write")
int watch_mappings(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct mm_struct *mm = task->mm;
	struct space_watch *watch = mm ? space_watches_at(space_watch_index(mm)) : nullptr;

	if (!watch)
		return 0;

	const struct tree_write write = { task, mm, watch, .state = (void *)context->args[1],
		                          .area = (void *)context->args[3] };
	const __u64 *regs = (const __u64 *)bpf_task_pt_regs(task);
	const __u8 arguments[] = PT_REGS_SYSCALL_ARGUMENTS;
	__s64 syscall = arch_syscall(regs);

	if (READ_ONCE(watch->armed)) {
		if (watch->code_pages != (__u32)mm->exec_vm || is_code_of(write.area, mm))
			space_watch_trip(watch);
		else if (!has_section_numbers())
			observe_data_write(&write);
	}
	if (syscall != SYSCALL_MREMAP && syscall != SYSCALL_MREMAP_32_BIT)
		return 0;
	if (is_code_of(write.area, mm))
		report_moved_code(task);
	/* Other writes may be skipped. Without MREMAP_FIXED, each has the source's protection. */
	if (has_section_numbers() && syscall == SYSCALL_MREMAP && write.area &&
	    !(regs[arguments[3]] & MREMAP_FIXED) && is_write_to_vma_tree(&write))
		mark_section_observed(watch, task, mm);
	return 0;
}

/* Returns true if `syscall`, which is negative for a page fault, never creates code. */
SHARED_INLINE bool is_data_syscall(__s64 syscall)
{
	return syscall < 0 || syscall == SYSCALL_MUNMAP || syscall == SYSCALL_BRK ||
	       syscall == SYSCALL_MADVISE || arch_is_fork(syscall);
}

/* Marks a write section as observed if its system call shows whether it creates code. */
SEC("raw_tp/mmap_lock_acquire_returned")
int watch_write_sections(struct bpf_raw_tracepoint_args *context)
{
	/* The arguments are the mm, whether the lock is for writing, and whether it was acquired.
	 */
	if (!has_section_numbers() || !context->args[1] || !context->args[2])
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	const struct mm_struct *mm = task->mm;
	struct space_watch *watch = space_watches_at(space_watch_index(mm));
	const __u64 *regs = (const __u64 *)bpf_task_pt_regs(task);
	const __u8 arguments[] = PT_REGS_SYSCALL_ARGUMENTS;
	__s64 syscall = arch_syscall(regs);

	if (!watch || context->args[0] != (__u64)mm ||
	    (((struct task_struct___personality *)task)->personality & READ_IMPLIES_EXEC))
		return 0;
	if (syscall == SYSCALL_MMAP || syscall == SYSCALL_MPROTECT) {
		if ((regs[arguments[2]] & PROT_EXEC) && READ_ONCE(watch->armed))
			space_watch_trip(watch);
	} else if (!is_data_syscall(syscall)) {
		return 0;
	}
	mark_section_observed(watch, task, mm);
	return 0;
}

/* Writes the current space_stamp.unobserved_section of the one task that user space selects. */
SEC("iter/task")
int read_unobserved_section(struct bpf_iter__task *context)
{
	const struct task_struct *task = context->task;
	const struct mm_struct *mm = task ? task->mm : nullptr;
	const struct space_watch *watch = mm ? space_watches_at(space_watch_index(mm)) : nullptr;

	if (!watch)
		return 0;

	__u32 section = find_last_unobserved_section(watch, task, mm);

	/* The first member of struct bpf_iter_meta is the seq_file. */
	bpf_seq_write(*(void **)context->meta, &section, sizeof(section));
	return 0;
}
