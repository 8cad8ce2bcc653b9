/*
 * The probes that together observe a user-space function's calls and returns. None of them changes
 * a return address, as the kernel's uretprobe does.
 */
#pragma once

#include "types.h"

#include "probe_arg.h"

enum call_site_kind {
	CALL_SITE_NONE,
	CALL_SITE_ENTRY,
	/* A return instruction, in the function or in one that it jumps to. */
	CALL_SITE_RETURN,
	/* A tail call back to the entry: one return then ends several calls. */
	CALL_SITE_REENTRY,
	/* A jump that may lead to code without probes: an indirect one, or one to the PLT. */
	CALL_SITE_ESCAPE,
	/* The instruction after a call of the function, which observes returns from such code. */
	CALL_SITE_CONTINUATION,
};

/* call_site.condition is otherwise the low four bits of an x86 conditional jump's opcode. */
#define JUMP_ALWAYS 16
#define MAX_CONTINUATIONS 128

/* Addresses are the file's virtual addresses. */
struct call_site {
	__u64 address;
	__u64 function; /* the address of the probed function */
	/* CALL_SITE_ESCAPE: a jump to [probed_start, probed_end) stays in code that has probes. */
	__u64 probed_start, probed_end;
	struct probe_arg target; /* of an indirect jump; PROBE_ARG_NONE if it always escapes */
	/* CALL_SITE_ESCAPE: the function's continuations are the sites at these index offsets. */
	__u16 continuation_offset, continuation_count;
	__u8 kind; /* enum call_site_kind */
	__u8 condition;
	__u8 link_register; /* arm64: the register that holds the return address */
	/*
	 * Set on the entry site, or on an exit at the same address instead: the kernel runs the
	 * probes of one address in no defined order.
	 */
	bool begins_call;
	bool is_go; /* the function runs on a goroutine's stack, which can move */
};
