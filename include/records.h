/*
 * What BPF sends through its ring. A stack is defined once, under an id that hashes all of it;
 * from then on only amounts travel, and only when the counting table has no room for them.
 */
#pragma once

#include "candidate.h"
#include "unwind.h"

/* A leader and the members of its group. */
#define MAX_VALUES 6
#define MAX_KERNEL_DEPTH 128
#define COMM_SIZE 16

/* The slow path sends a stack in blocks, and skips those that the lane's last copy shares. */
#define STACK_BLOCK_SIZE 512
#define STACK_BLOCKS 2048

enum record_type {
	RECORD_CHAIN,
	RECORD_STACK,
	RECORD_WAIT,
	RECORD_COUNT,
	RECORD_BLOCK,
	RECORD_TRIGGER,
	RECORD_MOVED_CODE, /* by mremap, which gives no mapping record; `detail` is the PID */
	RECORD_DATA_RANGE,
	RECORD_INTERPRETER, /* one has just been started */
	RECORD_CODE,
	RECORD_SCRIPT,
	RECORD_MODULE,
};

struct record_header {
	__u16 type;
	__u16 lane;
	__u32 detail;
	__u64 id;
};

struct amount {
	__u64 samples;
	__u64 values[MAX_VALUES];
};

/* The second part of a wait has time, but is no sample of its own. */
SHARED_INLINE bool amount_is_empty(const struct amount *amount)
{
	return !amount->samples && !amount->values[0];
}

SHARED_INLINE void amount_add(struct amount *total, const struct amount *part, int values)
{
	total->samples += part->samples;
	for (int i = 0; i < MAX_VALUES && i < values; i++)
		total->values[i] += part->values[i];
}

/* Callers, apart from the leaf so that many stacks share them. `detail` counts the frames. */
struct user_chain_record {
	struct record_header header;
	__u64 frames[MAX_STACK_DEPTH]; /* innermost first; the first stands for any leaf */
};

struct kernel_chain_record {
	struct record_header header;
	__u64 frames[MAX_KERNEL_DEPTH];
};

/* A word of a script is a code's id above the place of an instruction in it, or SCRIPT_ENTRY. */
#define SCRIPT_CODE_MASK (~0xffffULL)
#define SCRIPT_NO_PLACE 0xfffeULL
#define SCRIPT_ENTRY 0xffffULL /* native code entered the interpreter here */
#define MAX_SCRIPT_WORDS 2048

/* An interpreter's frames, innermost first. `detail` counts the words. */
struct script_record {
	struct record_header header;
	__u64 words[MAX_SCRIPT_WORDS];
};

/* Data addresses that BPF places itself: their mappings grow before, or without, a record. */
#define DATA_IN_HEAP 1
#define DATA_IN_STACK 2

/* All that tells two samples apart, but for their stacks. */
struct key {
	__u32 pid, tid;
	__u32 event, cpu;
	char comm[COMM_SIZE];
	__u64 label, cgroup, data_address;
	__u64 gate_caller; /* candidate.gate_caller */
	__u64 numbers[MAX_KEY_NUMBERS];
};

/* Stands for the unobserved_section of a process that has exited. */
#define SECTION_UNKNOWN 0xffffffffU

/* A generation of an address space, with the evidence that shows whether it is still current. */
struct space_stamp {
	__u64 generation;
	__u64 first_stack;
	__u32 watch, changes, data_writes;
	__u32 unobserved_section; /* see find_last_unobserved_section() */
};

/* Blocks of stack that the slow path has sent, from `first` on in the lane's copy. */
struct span {
	__u64 start;
	__u32 first, blocks;
};

/* The second span is the thread's own stack, under a signal handler's alternate one. */
#define SPAN_COUNT 2

/* `detail` is a walk_status. What follows `text` is sent only for WALK_NEEDS_RULE. */
struct stack_record {
	struct record_header header;
	__u64 time;
	struct space_stamp space;
	struct key key;
	__u64 user_leaf, user_chain; /* 0 where there is none */
	__u64 script;
	__u64 kernel_leaf, kernel_chain;
	char text[KEY_TEXT_SIZE];
	struct span spans[SPAN_COUNT];
	struct walk walk;
};

/* One part of a wait: the stack at which it began, and what is known only at its end. */
struct wait_record {
	struct record_header header; /* `detail` is the state */
	__u64 stack;
	char waker[COMM_SIZE];
};

/* `detail` is the side that the amount belongs to. */
struct count_record {
	struct record_header header;
	struct amount amount;
};

/* `detail` is the block's place in the lane's copy. */
struct block_record {
	struct record_header header;
	__u8 bytes[STACK_BLOCK_SIZE];
};

/* Data has been mapped over a code range. `id` is the time, and `detail` the PID. */
struct data_range_record {
	struct record_header header;
	__u64 start, end;
};

/* One piece of a module's code. `id` is the time, and `detail` whether the module is going. */
struct module_record {
	struct record_header header;
	__u64 start, size;
	char name[56];
};

/* What the flight recorder's rings hold, in place of counts. */
struct flight_sample {
	__u64 time, id;
	__u64 event; /* to count the sample as lost if `id` is no longer defined */
	struct amount amount;
};

/* Without group members, a sample ends after its first value. */
#define FLIGHT_SAMPLE_LEAST_SIZE offsetof(struct flight_sample, amount.values[1])
