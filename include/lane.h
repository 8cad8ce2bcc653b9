/*
 * A lane is the memory that one running program owns: scratch space, caches and counters. Each CPU
 * has one, and spares serve a program that interrupts or preempts another. Owning it is what
 * makes plain increments safe, and what tells user space that a program is in flight.
 */
#pragma once

#include "python_shared.h"
#include "records.h"

#define LANE_SLOTS 1024
#define LANE_CACHED_RULES 2048
#define LANE_KERNEL_PATHS 512
#define KERNEL_PATH_PLACES 64
#define BIT_SET_WORDS 16
#define WINDOW_SIZE 4096
#define LEAF_CODE_SIZE 512

struct slot {
	__u64 id;
	struct amount amount;
};

struct cached_rule {
	__u64 tag; /* the address plus its space's generation */
	__u64 padding;
	struct rule rule;
};

/* A way that the kernel has come to a tracepoint. */
struct kernel_path {
	__u64 tag;
	__u64 hash; /* of the words at its places; 0 if they do not prove the path */
	__u64 chain, leaf;
	__u32 count, unfound;
	__u16 places[KERNEL_PATH_PLACES];
};

/* The part of a stack that is being read. */
struct window {
	__u64 start;
	__u64 readable; /* how many offsets a whole word can be read at */
	__u8 bytes[WINDOW_SIZE + 8];
};

/* How far a walk has come. */
struct progress {
	__u64 hash;
	__u64 copy_hash; /* of what the slow path has sent */
	__u32 depth;
	__u32 rule_flags;
};

/* How far the slow path has come with a span. */
struct copying {
	struct span span;
	__u64 hole; /* the last page that could not be read */
	bool past_holes, failed;
};

struct lane {
	__u32 busy;
	__u32 number;
	__u64 epoch;                   /* control.epoch, as the owner found it */
	bool is_recorded, may_trigger; /* what the filters said of a wait */
	struct progress progress;
	struct rule rule;
	struct amount amount;
	struct candidate candidate;
	struct stack_record stack;
	struct kernel_chain_record kernel;
	__u8 code[LEAF_CODE_SIZE + 8];
	struct copying copying;
	struct block_record block;
	struct window window;
	struct user_chain_record user;
	alignas(64) struct slot slots[2][LANE_SLOTS];
	struct cached_rule rules[LANE_CACHED_RULES];
	__u64 block_hashes[STACK_BLOCKS];
	__u64 frame_bits[BIT_SET_WORDS], place_bits[BIT_SET_WORDS];
	struct kernel_path kernel_paths[LANE_KERNEL_PATHS];
	struct script_record script;
	struct python_walk python;
};

/* One for each lane, side and event, in that order. */
struct tally {
	__u64 seen, filtered;
	struct amount lost;
} __attribute__((aligned(64)));
