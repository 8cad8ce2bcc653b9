/* A sample on its way through the filters: what BPF gathers, and what generated code reads. */
#pragma once

#include "types.h"

#include "hybtrace/sample.h"

#define MAX_FILTER_CGROUPS 8
#define MAX_KEY_NUMBERS 3
#define KEY_TEXT_SIZE 128
#define RECORD_COPY_WORDS 16
#define FILTER_SCRATCH_SIZE 256

/* Gathering costs time, so a member is valid only if its bit was asked for. */
enum gather {
	GATHER_PPID = 1 << 0,
	GATHER_IDS = 1 << 1, /* uid and gid */
	GATHER_COMM = 1 << 2,
	GATHER_TIME = 1 << 3,
	GATHER_IP = 1 << 4, /* ip and mode */
	GATHER_CGROUP = 1 << 5,
	GATHER_ARGS = 1 << 6, /* args and retval */
	GATHER_ALL = (1 << 7) - 1,
	/* Known only at the end of a wait, when the expression then runs a second time. */
	GATHER_DURATION = 1 << 7,
	GATHER_STATE = 1 << 8,
};

/* Set in gate_caller if the stack is a coroutine's, which may have no marked root. */
#define GATE_CALLER_IN_COROUTINE (1ULL << 63)
/* Set in gate_caller if the call may be running outside its event's code_ranges. */
#define GATE_CALLER_ANY_CALLEE (1ULL << 62)
/* Set in gate_caller if even a stack that has the return address may be outside the call. */
#define GATE_CALLER_AMBIGUOUS (1ULL << 61)
#define GATE_CALLER_FLAGS                                                                          \
	(GATE_CALLER_IN_COROUTINE | GATE_CALLER_ANY_CALLEE | GATE_CALLER_AMBIGUOUS)

struct candidate {
	/* pid, tid, cpu, event, addr, period, record, weight and label are always valid. */
	struct hybtrace_sample sample;
	/* Bit n: the task is in, or below, the nth cgroup that the filters name. */
	__u32 in_cgroups;
	/* The wait has only begun: a term on `duration` or `state` must not reject it yet. */
	__u32 unfinished;
	/* A user-space return probe: the caller's stack pointer. sample.ip is the return address.
	 */
	__u64 caller_sp;
	/* A gate on a call: the return address that the stack must contain, or 0. */
	__u64 gate_caller;
	/* The start of a tracepoint's record, as far as generated code asked for it. */
	__u64 record_copy[RECORD_COPY_WORDS];
	/* Generated code writes the values of --by args.NAME here; the text ends with a NUL. */
	__u64 key_numbers[MAX_KEY_NUMBERS];
	char key_text[KEY_TEXT_SIZE];
	/* For generated code to read strings into. */
	char scratch[FILTER_SCRATCH_SIZE];
};
