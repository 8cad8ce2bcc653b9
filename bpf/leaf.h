/*
 * An innermost function without CFI may not have built its frame record, or may never build one.
 * Following the frame pointer would then skip its caller, so look at the machine code.
 */
#pragma once

#include "maps.h"

SHARED_INLINE bool sets_frame_pointer(__u32 bytes)
{
#ifdef ARCH_X86_64
	/* mov %rsp,%rbp, in either encoding */
	return (bytes & 0xffffff) == 0xe58948 || (bytes & 0xffffff) == 0xec8b48;
#else
	/* add or sub x29, sp, #N */
	return (bytes & 0xbfc003ff) == 0x910003fd;
#endif
}

struct leaf_scan {
	const __u8 *code;
	bool framed;
};

static long scan_for_frame(__u32 index, struct leaf_scan *scan)
{
	const __u8 *at = scan->code + index % LEAF_CODE_SIZE;

	if (!sets_frame_pointer(at[0] | at[1] << 8 | at[2] << 16 | (__u32)at[3] << 24))
		return 0;
	scan->framed = true;
	return 1;
}

/* Whether the code from a function's start up to `ip` is short, and builds no frame record. */
SHARED_INLINE bool runs_without_frame(struct lane *lane, __u64 start, __u64 ip)
{
	struct leaf_scan scan = { .code = lane->code };
	__u64 size = ip - start;

	OPAQUE(size);
	if (size > LEAF_CODE_SIZE || bpf_probe_read_user(lane->code, size + 3, (void *)start))
		return false;
	bpf_loop(size, scan_for_frame, &scan, 0);
	return !READ_ONCE(scan.framed);
}

#ifdef ARCH_X86_64

/* Whether the top of the stack returns from a call to code that runs up to `ip` with no frame. */
SHARED_INLINE bool is_frameless_callee(struct lane *lane, __u64 ip, __u64 sp)
{
	__u64 return_address, call;

	if (bpf_probe_read_user(&return_address, 8, (void *)sp) ||
	    is_kernel_address(return_address) || return_address < 4096 ||
	    bpf_probe_read_user(&call, 8, (void *)(return_address - 8)) ||
	    (call >> 24 & 0xff) != 0xe8)
		return false;
	return runs_without_frame(lane, return_address + (__s32)(call >> 32), ip);
}

SHARED_INLINE enum leaf_shape leaf_shape_at(struct lane *lane, __u64 ip)
{
	const struct walk *walk = &lane->stack.walk;
	__u64 around;

	if (bpf_probe_read_user(&around, 8, (void *)(ip - 4)))
		return LEAF_FRAMED;

	__u32 next = around >> 32;

	/* libc's clone leaves `syscall; test %rax,%rax` without CFI, as both threads run it. */
	if ((around >> 16 & 0xffffffffff) == 0xc08548050fULL)
		return walk->registers[0] ? LEAF_FRAMELESS : LEAF_NEW_THREAD;
	/* push %rbp, ret or endbr64 */
	if ((next & 0xff) == 0x55 || (next & 0xff) == 0xc3 || next == 0xfa1e0ff3)
		return LEAF_FRAMELESS;
	if (sets_frame_pointer(next))
		return LEAF_PUSHED_FP;
	return is_frameless_callee(lane, ip, walk->registers[REGISTER_SP]) ? LEAF_FRAMELESS
	                                                                   : LEAF_FRAMED;
}

#else

#define LONGEST_FUNCTION (64ULL << 10)

/* Until a function has set x29, and once it has restored it, the link register has its caller. */
SHARED_INLINE enum leaf_shape leaf_shape_at(struct lane *lane, __u64 ip)
{
	const struct walk *walk = &lane->stack.walk;
	__u64 link = arch_plain_address(walk->registers[REGISTER_RETURN]), around, saved;
	__u32 call;

	if (bpf_probe_read_user(&around, 8, (void *)(ip - 4)))
		return LEAF_FRAMED;

	__u32 last = around, next = around >> 32;

	/* ret; before stp x29, x30; after ldp x29, x30 */
	if (next == 0xd65f03c0 || sets_frame_pointer(next) || (next & 0xfe407fff) == 0xa8007bfd ||
	    (last & 0xfe407fff) == 0xa8407bfd)
		return LEAF_FRAMELESS;
	if (bpf_probe_read_user(&call, 4, (void *)(link - 4)))
		return LEAF_FRAMED;

	bool is_bl = call >> 26 == 0x25, is_blr = (call & 0xfefff000) == 0xd63f0000;

	if (is_bl && runs_without_frame(lane, link - 4 + ((__s64)((__u64)call << 38) >> 36), ip))
		return LEAF_FRAMELESS;
	/* A framed function has saved the link register, or has since made a call of its own. */
	if ((!is_bl && !is_blr) || link - ip + LONGEST_FUNCTION < 2 * LONGEST_FUNCTION ||
	    bpf_probe_read_user(&saved, 8, (void *)(walk->registers[REGISTER_FP] + 8)))
		return LEAF_FRAMED;
	return arch_plain_address(saved) == link ? LEAF_FRAMED : LEAF_FRAMELESS;
}

#endif
