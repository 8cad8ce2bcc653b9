/* How user space sets up and steers the BPF programs. */
#pragma once

#include "records.h"

#include "program_type.h"
#include "ring_format.h"
#include "site.h"
#include "space_watch.h"

/* The optional parts of struct key. */
enum key_part {
	KEY_TID = 1 << 0,
	KEY_CPU = 1 << 1,
	KEY_CGROUP = 1 << 2,
	KEY_DATA_ADDRESS = 1 << 3,
	KEY_NUMBERS = 1 << 4,
	KEY_TEXT = 1 << 5,
	KEY_WAKER = 1 << 6,
};

#define NO_EVENT 0xffffffffU
#define MAX_COUNTERS 32

/* Constant once loaded, so the verifier removes the code that a run does not use. */
struct settings {
	__u64 cgroups[MAX_FILTER_CGROUPS];
	__u64 hold_off;      /* the least time between triggers */
	__u32 pid_namespace; /* its inode; 0 for the initial one */
	__u32 own_pid;
	__u32 cpu_count, lane_count, event_count;
	__u32 ring_size;
	__u32 thread_capacity; /* entries in each thread table; a power of two */
	__u32 max_depth;
	__u32 gather, key_parts;
	__u32 record_copy_size; /* in bytes: a multiple of 4 that every tracepoint's record has */
	/* A program's site is the first of its type plus the attach cookie. */
	__u32 first_site[PROGRAM_TYPES];
	__u32 wait_event, wait_trigger; /* or NO_EVENT */
	/* The events that are read whenever a thread leaves its CPU, by sibling slot. */
	__u32 counter_count, counter_events[MAX_COUNTERS];
	__u32 carried_siblings; /* a bit for each slot whose advance is kept apart by thread */
	struct probe_settings probes;
	bool many_sites;
	bool user_stacks, kernel_stacks;
	bool always_copy; /* every stack takes the slow path */
	bool follow_command, skip_idle, gated, has_controls;
	bool has_expression, has_custom_filter, has_siblings, has_own_rates;
	bool wall, waits_are_filtered, wakes_are_watched;
	bool interpreters, interpreted_lines;
	bool flight;
	bool always_false;       /* guards code that must be present, but never run */
	bool can_disable_events; /* event_state.is_disabled is read */
};

/* control.epoch: every change moves the serial on, and user space waits until lanes show it. */
#define EPOCH_SIDE 1ULL
#define EPOCH_ENABLED 2ULL
#define EPOCH_SERIAL_STEP 4ULL
/* The upper half salts all ids. A new salt has every live stack defined again. */
#define EPOCH_SALT_SHIFT 32

struct control {
	__u64 epoch;
	__u64 edge_time; /* where a sweep of the sleeping threads cuts their waits */
	__u64 command_exec_id;
	__u32 command_pid;
	__u32 expecting_command; /* our next child is the command */
	__u32 is_ending_waits;   /* a sweep ends them, as if the run were paused */
	__u32 has_interpreters;  /* until one is seen, no sample looks for their frames */
	/* BPF writes what follows, so it has its own cache line. */
	alignas(64) __u32 missed_module; /* the ring had no room for its record */
	__u32 missed_code_move;          /* the ring had no room for a RECORD_MOVED_CODE */
	__u32 remote_rename_count;       /* how often a thread has renamed another */
	__u64 next_trigger;
	struct ring_state ring;
};

enum duty {
	DUTY_SAMPLE,
	DUTY_TRIGGER,
	DUTY_GATE_ON,
	DUTY_GATE_OFF,
	DUTY_GATE_PRCTL,
};

enum trait {
	TRAIT_HAS_ADDRESS = 1 << 0,
	TRAIT_SYSCALL_EXIT = 1 << 1,
	TRAIT_RETURN_PROBE = 1 << 2,
};

struct event_state {
	__u32 duty, traits;
	__u32 is_disabled; /* its hits count as filtered */
	__u32 syscall_arguments;
	__u32 sibling_count, first_sibling;
	/* The kernel ignores the rate of a tracepoint or probe, so BPF applies one of these. */
	__u64 period, interval;
	alignas(64) __u64 hits;
	__u64 next_time;
	/* What the members of its group advanced at hits that were not yet due for a sample. */
	__u64 pending_values[MAX_VALUES - 1];
	__u64 laneless; /* hits that found every lane taken */
};

#define KNOWN_IDS (1U << 17)
#define MAX_PIDS (1U << 22)

/* The placeholder for generated code: this many instructions that load this number. */
#define EXPRESSION_ROOM 4104
#define EXPRESSION_MARK 0x68796274
