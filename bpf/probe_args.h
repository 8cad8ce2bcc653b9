/* Evaluates a register or memory operand in the current thread's user context. */
#pragma once

#include "maps.h"

SHARED_INLINE __u64 user_register_at(__u16 offset)
{
	const void *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), regs + offset);
	return value;
}

VERIFIED_ONCE long probe_arg_read(const struct probe_arg *argument)
{
	__u64 value, size, unused_bits;

	if (!argument || argument->kind == PROBE_ARG_NONE)
		return 0;
	value = argument->kind == PROBE_ARG_CONSTANT ? (__u64)argument->value
	                                             : user_register_at(argument->base);
	if (argument->kind == PROBE_ARG_MEMORY) {
		__u64 address = value + argument->value;

		if (argument->scale)
			address += user_register_at(argument->index) * argument->scale;
		size = argument->size;
		OPAQUE(size);
		value = 0;
		if (size <= sizeof(value))
			bpf_probe_read_user(&value, size, (void *)address);
	}
	unused_bits = (64U - argument->size * 8U) % 64;
	value <<= unused_bits;
	return argument->is_signed ? (long)value >> unused_bits : (long)(value >> unused_bits);
}
