/* Where a USDT probe keeps one of its arguments: parsed in user space, followed in BPF. */
#pragma once

/* The includer supplies __u32 and its kin, from <linux/types.h> or from a vmlinux.h. */

#define MAX_PROBE_ARGS 6

enum probe_arg_kind {
	PROBE_ARG_NONE,     /* the probe has no such argument, or it cannot be read: use 0 */
	PROBE_ARG_CONSTANT, /* value */
	PROBE_ARG_REGISTER, /* the register `base` */
	PROBE_ARG_MEMORY,   /* `size` bytes of user memory at base + index * scale + value */
};

struct probe_arg {
	__s64 value;
	__u16 base, index; /* byte offsets of registers in struct pt_regs */
	__u8 scale;        /* 0 where there is no index */
	__u8 kind;         /* enum probe_arg_kind */
	__u8 size;         /* keep the low 1, 2, 4 or 8 bytes, then extend them to 64 bits */
	__u8 is_signed;
};
