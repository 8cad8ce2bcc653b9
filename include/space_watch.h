/* The state with which BPF detects changes to code mappings. */
#pragma once

#include "types.h"

/*
 * Counts the changes to the code mappings of the address spaces that hash here. A collision only
 * costs a trip through the slow path.
 */
struct space_watch {
	__u32 armed;
	__u32 changes;
	__u32 code_pages;
	__u32 data_writes;       /* of non-executable VMAs; only without has_section_numbers() */
	__u32 speculative_trips; /* of those writes, since code was last mapped; see bpf/space.h */
	__u64 observed_sections; /* see bpf/write_sections.h */
};

#define SPACE_WATCHES 8192
