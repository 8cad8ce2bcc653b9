/*
 * The state of a run. User space reaches it only through mappings: while a CPU is in a map
 * syscall, the kernel skips that CPU's samples without a trace.
 */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "control.h"
#include "lane.h"
#include "lessons.h"

/* The verifier checks a global function once, however often it is called. */
#define VERIFIED_ONCE __attribute__((noinline))

/* Given a cast from an array of bytes, clang would load each word a byte at a time. */
SHARED_INLINE __u64 *words_at(const void *bytes)
{
	return (__u64 *)bytes;
}

const volatile struct settings settings SEC(".rodata.settings");
struct control control SEC(".data.control");

/* Makes earlier stores visible first. x86 keeps stores in order by itself. */
#ifdef ARCH_X86_64
#define STORE_RELEASE(variable, value)                                                             \
	({                                                                                         \
		barrier();                                                                         \
		WRITE_ONCE(variable, value);                                                       \
	})
#else
#define STORE_RELEASE(variable, value) __sync_lock_test_and_set(&(variable), value)
#endif

/* The smallest there is. */
#define PAGE_SIZE 4096

/* NOLINTBEGIN(bugprone-macro-parentheses): `element` is a type. */
#define ARRAY(name, element, count)                                                                \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(map_flags, BPF_F_MMAPABLE);                                                 \
		__uint(max_entries, count);                                                        \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(element));                                               \
	} name SEC(".maps");                                                                       \
	SHARED_INLINE typeof(element) *name##_at(__u32 index)                                      \
	{                                                                                          \
		return bpf_map_lookup_elem(&name, &index);                                         \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

ARRAY(taught, struct lessons, 1)
ARRAY(space_watches, struct space_watch, SPACE_WATCHES)
ARRAY(known_ids, __u64, KNOWN_IDS)

/* User space sizes the rest. */
ARRAY(lanes, struct lane, 1)
ARRAY(tallies, struct tally, 1)
ARRAY(event_states, struct event_state, 1)
ARRAY(sites, struct site, 1)
ARRAY(sibling_counts, __u64, 1)
ARRAY(descendants, __u64, 1) /* a bit for each PID */

#define PERF_EVENTS(name)                                                                          \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);                                       \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(__u32));                                                 \
	} name SEC(".maps")

PERF_EVENTS(sibling_events); /* by slot, then CPU */
PERF_EVENTS(flight_rings);
