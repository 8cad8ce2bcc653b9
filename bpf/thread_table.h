/*
 * Per-thread state in preallocated arrays. Task storage is no alternative: creating it allocates,
 * which can wake kswapd and so take the run-queue lock that a scheduler hook already holds.
 *
 * No exit hook frees an entry, since the kernel can skip such a hook. A claim reuses an entry whose
 * thread has exited.
 */
#pragma once

#include "maps.h"

#define THREAD_TABLE_MAX_PROBES 32
/* Odd, so that the probe sequence repeats no index; large, so that it leaves a run of TIDs. */
#define THREAD_TABLE_STRIDE 40503
/* Set in thread_header.key while the entry is being initialized. */
#define THREAD_KEY_LOCKED 1ULL

struct thread_header {
	__u64 key;      /* thread_get_key() of the owner; 0 if the entry was never used */
	__u64 task;     /* the address of the owner's task_struct */
	__u32 task_tag; /* thread_get_task_tag() of the owner */
	/* The greatest probe number of any thread whose sequence starts at this entry. */
	__u32 last_probe;
};

SHARED_INLINE __u64 thread_get_key(__u32 tid, __u64 start_time)
{
	return hash_mix(hash_mix(1, tid), start_time) << 2 | 2;
}

/*
 * A thread that calls execve() takes its leader's TID and start time, but not its task_struct. The
 * verifier treats the difference of two pointers as a scalar.
 */
SHARED_INLINE __u32 thread_get_task_tag(const struct task_struct *task)
{
	return (__u64)task - (__u64)&control;
}

/* `address` may point to freed or reused memory, which then yields another key. */
VERIFIED_ONCE long thread_has_exited(__u64 address, __u64 key)
{
	const struct task_struct *task = (const struct task_struct *)address;

	return thread_get_key(BPF_CORE_READ(task, pid), BPF_CORE_READ(task, start_time)) != key ||
	       ((BPF_CORE_READ(task, __state) & TASK_DEAD) &&
	        !BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu));
}

SHARED_INLINE struct thread_header *thread_table_get_header(void *map, __u32 tid, __u32 probe)
{
	__u32 index = (tid + probe * THREAD_TABLE_STRIDE) & (settings.thread_capacity - 1);

	return probe < THREAD_TABLE_MAX_PROBES ? bpf_map_lookup_elem(map, &index) : nullptr;
}

/* Returns the probe number of the thread's entry, or THREAD_TABLE_MAX_PROBES if it has none. */
SHARED_INLINE long thread_table_search(void *map, __u32 tid, __u64 key, __u32 task_tag)
{
	__u32 last_probe = 0;

	for (__u32 probe = 0; probe <= last_probe; probe++) {
		const struct thread_header *header = thread_table_get_header(map, tid, probe);

		if (!header)
			break;
		if (READ_ONCE(header->key) == key && header->task_tag == task_tag)
			return probe;
		if (!probe)
			last_probe = READ_ONCE(header->last_probe);
	}
	return THREAD_TABLE_MAX_PROBES;
}

/* Raises last_probe one step at a time, so that a concurrent claim cannot lower it. */
SHARED_INLINE void thread_table_extend_sequence(void *map, __u32 tid, __u32 probe)
{
	struct thread_header *first = thread_table_get_header(map, tid, 0);

	if (first)
		__sync_val_compare_and_swap(&first->last_probe, probe, probe + 1);
}

/* Locks a free entry and returns its probe number, or THREAD_TABLE_MAX_PROBES if there is none. */
SHARED_INLINE long thread_table_lock_entry(void *map, __u32 tid, __u64 key)
{
	for (__u32 probe = 0; probe < THREAD_TABLE_MAX_PROBES; probe++) {
		struct thread_header *header = thread_table_get_header(map, tid, probe);

		if (!header)
			break;

		__u64 owner = READ_ONCE(header->key);

		if (!owner ||
		    (!(owner & THREAD_KEY_LOCKED) && thread_has_exited(header->task, owner))) {
			__u64 previous = __sync_val_compare_and_swap(&header->key, owner,
			                                             key | THREAD_KEY_LOCKED);

			if (previous == owner)
				return probe;
			owner = previous;
		}
		/* Another program is claiming for this thread; a second entry would be shadowed. */
		if (owner == (key | THREAD_KEY_LOCKED))
			break;
		thread_table_extend_sequence(map, tid, probe);
	}
	return THREAD_TABLE_MAX_PROBES;
}

/*
 * Defines the map `name`, which user space resizes to settings.thread_capacity, and two accessors:
 *
 *   name_find(task)    the task's element, or null if it has none
 *   name_claim(task)   the same, but creates a zeroed one; null if the table is full
 *
 * Neither takes a lock or allocates, so both are safe in any context.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): `element` is a type. */
#define THREAD_TABLE(name, element)                                                                \
	struct name##_entry {                                                                      \
		struct thread_header header;                                                       \
		element value;                                                                     \
	};                                                                                         \
	ARRAY(name, struct name##_entry, 1)                                                        \
	VERIFIED_ONCE long name##_search(__u32 tid, __u64 key, __u32 task_tag)                     \
	{                                                                                          \
		return thread_table_search(&name, tid, key, task_tag);                             \
	}                                                                                          \
	VERIFIED_ONCE long name##_lock_entry(__u32 tid, __u64 key)                                 \
	{                                                                                          \
		return thread_table_lock_entry(&name, tid, key);                                   \
	}                                                                                          \
	SHARED_INLINE typeof(element) *name##_find(const struct task_struct *task)                 \
	{                                                                                          \
		__u32 tid = task->pid;                                                             \
		__u32 probe = name##_search(tid, thread_get_key(tid, task->start_time),            \
		                            thread_get_task_tag(task));                            \
		struct name##_entry *entry = (void *)thread_table_get_header(&name, tid, probe);   \
                                                                                                   \
		if (!entry)                                                                        \
			return nullptr;                                                            \
		/* Keeps clang from adding the offset before the null check. */                    \
		OPAQUE(entry);                                                                     \
		return &entry->value;                                                              \
	}                                                                                          \
	SHARED_INLINE typeof(element) *name##_claim(const struct task_struct *task)                \
	{                                                                                          \
		typeof(element) *value = name##_find(task);                                        \
                                                                                                   \
		if (value)                                                                         \
			return value;                                                              \
                                                                                                   \
		__u32 tid = task->pid;                                                             \
		__u64 key = thread_get_key(tid, task->start_time);                                 \
		struct name##_entry *entry =                                                       \
			(void *)thread_table_get_header(&name, tid, name##_lock_entry(tid, key));  \
                                                                                                   \
		if (!entry)                                                                        \
			return nullptr;                                                            \
		entry->header.task = (__u64)task;                                                  \
		entry->header.task_tag = thread_get_task_tag(task);                                \
		__builtin_memset(&entry->value, 0, sizeof(entry->value));                          \
		/* A full barrier: whoever sees the key sees the initialized entry. */             \
		__sync_lock_test_and_set(&entry->header.key, key);                                 \
		return &entry->value;                                                              \
	}
/* NOLINTEND(bugprone-macro-parentheses) */
