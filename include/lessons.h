/*
 * What user space has taught the kernel: the code mappings of each address space, and the unwind
 * rules of each chunk of a file. User space writes through a mapping and only ever appends, until
 * it wipes a whole shelf and waits for the programs in flight.
 */
#pragma once

#include "python_shared.h"
#include "unwind.h"

#define CHUNK_BITS 12
#define CHUNK_SIZE (1U << CHUNK_BITS)
#define POSITION_OFFSET_BITS 36

#define SHELF_INDEX_SIZE (1U << 15)
#define SHELF_PROBES 8
#define SHELF_WORDS (1U << 18)
#define MAX_RULES (1U << 14)

/* Blocks of words, found by key. A block is its key, its item count and then its items. */
struct shelf {
	__u32 index[SHELF_INDEX_SIZE]; /* where each block's items start, or 0 */
	__u64 words[SHELF_WORDS];
};

#define BLOCK_HEADER_WORDS 2

/*
 * An item of a `spaces` block, whose key is a generation of an address space. Sorted. A space with
 * more than MAX_RANGES mappings has an empty block there, and one block for each sampled region.
 */
struct range {
	__u64 start, end;
	/* address + bias is a position: an image's id, above an offset in its file. */
	__u64 bias;
	__u64 flags; /* RANGE_WITHOUT_RULES, and rule flags for all of its code */
};

#define RANGE_WITHOUT_RULES (1U << 8)
#define RANGE_WORDS (sizeof(struct range) / 8)
#define RANGE_SEARCH_STEPS 9
#define MAX_RANGES (1U << RANGE_SEARCH_STEPS)
/* A mapping has at least 4 KB, so the ranges of a region fit in one block. */
#define REGION_SIZE (MAX_RANGES * 4096ULL)

/* An item of a `chunks` block, whose key is position >> CHUNK_BITS. Sorted; the first is at 0. */
struct row {
	__u16 start;
	__u16 rule;
};

struct lessons {
	struct shelf spaces;
	struct shelf chunks;
	struct rule rules[MAX_RULES];
	struct python_lessons python;
};

SHARED_INLINE __u64 shelf_bucket(__u64 key, __u64 probe)
{
	return bounded(hash_mix(0, key) + probe, SHELF_INDEX_SIZE);
}

SHARED_INLINE const __u64 *shelf_word(const struct shelf *shelf, __u64 at)
{
	return &shelf->words[bounded(at, SHELF_WORDS)];
}

/* Where the block's items start, or 0. */
SHARED_INLINE __u64 shelf_find(const struct shelf *shelf, __u64 key)
{
	for (__u64 probe = 0; probe < SHELF_PROBES; probe++) {
		__u64 at = READ_ONCE(shelf->index[shelf_bucket(key, probe)]);

		if (!at || *shelf_word(shelf, at - 2) == key)
			return at;
	}
	return 0;
}

/* 1 if a <= b, for numbers below 2^63. A branch here would double the verifier's work each step. */
SHARED_INLINE __u64 is_at_most(__u64 a, __u64 b)
{
	__u64 difference = a - b - 1;

	OPAQUE(difference);
	return difference >> 63;
}

SHARED_INLINE const struct row *shelf_row(const struct shelf *shelf, __u64 number)
{
	return (const struct row *)shelf->words + bounded(number, SHELF_WORDS * 2ULL);
}

/* The last range that starts at or before the address, else the first. */
SHARED_INLINE __u64 lessons_search_ranges(const struct shelf *spaces, __u64 at, __u64 address)
{
	__u64 count = *shelf_word(spaces, at - 1);

	for (int step = 0; step < RANGE_SEARCH_STEPS && count > 1; step++) {
		__u64 half = count / 2 * RANGE_WORDS;

		at += half * is_at_most(*shelf_word(spaces, at + half), address);
		count -= count / 2;
	}
	return at;
}

SHARED_INLINE __u64 lessons_search_rows(const struct shelf *chunks, __u64 at, __u64 offset)
{
	__u64 count = *shelf_word(chunks, at - 1), number = at * 2;

	for (int step = 0; step < CHUNK_BITS && count > 1; step++) {
		__u64 half = count / 2;

		number += half * is_at_most(shelf_row(chunks, number + half)->start, offset);
		count -= half;
	}
	return shelf_row(chunks, number)->rule;
}

SHARED_INLINE enum walk_status lessons_rule_at(const struct lessons *lessons, __u64 position,
                                               struct rule *rule)
{
	__u64 at = shelf_find(&lessons->chunks, position >> CHUNK_BITS);

	if (!at)
		return WALK_NEEDS_RULE;
	at = lessons_search_rows(&lessons->chunks, at, position % CHUNK_SIZE);
	*rule = lessons->rules[at % MAX_RULES];
	return WALK_ON;
}

SHARED_INLINE __u64 hash_region_key(__u64 generation, __u64 address)
{
	return hash_mix(generation, address / REGION_SIZE);
}

/* Returns true if the generation's block, at `block_index`, defers to the blocks of regions. */
SHARED_INLINE bool lessons_is_split(const struct shelf *spaces, __u64 block_index)
{
	return block_index && !*shelf_word(spaces, block_index - 1);
}

/* Copies the result of lessons_search_ranges() to `range`. */
SHARED_INLINE void lessons_read_range(const struct shelf *spaces, __u64 block_index, __u64 address,
                                      struct range *range)
{
	__u64 at = lessons_search_ranges(spaces, block_index, address);

	range->start = *shelf_word(spaces, at);
	range->end = *shelf_word(spaces, at + 1);
	range->bias = *shelf_word(spaces, at + 2);
	range->flags = *shelf_word(spaces, at + 3);
}

/* Returns the index of the block that describes `address` in `generation`, or 0. */
SHARED_INLINE __u64 lessons_find_range_block(const struct shelf *spaces, __u64 generation,
                                             __u64 address)
{
	__u64 block_index = shelf_find(spaces, generation);

	if (lessons_is_split(spaces, block_index))
		return shelf_find(spaces, hash_region_key(generation, address));
	return block_index;
}

/* Fills in the range that holds the address. */
SHARED_INLINE enum walk_status lessons_range_at(const struct lessons *lessons, __u64 generation,
                                                __u64 address, struct range *range)
{
	__u64 block_index = lessons_find_range_block(&lessons->spaces, generation, address);

	if (!block_index)
		return WALK_NEEDS_RULE;
	lessons_read_range(&lessons->spaces, block_index, address, range);
	return address >= range->start && address < range->end ? WALK_ON : WALK_UNMAPPED;
}
