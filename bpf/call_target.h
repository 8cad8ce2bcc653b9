/* Decodes the call instruction before a return address, to tell whether it has only one callee. */
#pragma once

#include "maps.h"

SHARED_INLINE __u32 read_instruction_word(__u64 address)
{
	__u32 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

SHARED_INLINE bool pointer_equals(__u64 address, __u64 expected)
{
	__u64 pointer;

	bpf_probe_read_user(&pointer, sizeof(pointer), (void *)address);
	return pointer == expected;
}

#ifdef ARCH_X86_64

#define OPCODE_CALL 0xe8
#define OPCODE_CALL_RIP_RELATIVE 0x15ff
#define OPCODE_JUMP_RIP_RELATIVE 0x25ff
#define OPCODE_PUSH 0x68
#define PREFIX_BND 0xf2
#define INSTRUCTION_ENDBR64 0xfa1e0ff3
#define RIP_RELATIVE_SIZE 6
#define VM_WRITE 2

static long store_vma_flags(struct task_struct *task, struct vm_area_struct *vma, __u64 *flags)
{
	*flags = vma->vm_flags;
	return 0;
}

/* Tells a GOT entry from a variable that holds a function pointer. */
SHARED_INLINE bool is_read_only(__u64 address)
{
	__u64 flags = VM_WRITE;

	bpf_find_vma(bpf_get_current_task_btf(), address, store_vma_flags, &flags, 0);
	return !(READ_ONCE(flags) & VM_WRITE);
}

/* Evaluates the 32-bit displacement of the instruction that ends at `end`. */
SHARED_INLINE __u64 get_relative_address(__u64 end)
{
	return end + (__s32)read_instruction_word(end - sizeof(__s32));
}

SHARED_INLINE bool is_plt_stub_of(__u64 stub, __u64 function)
{
	if (read_instruction_word(stub) == INSTRUCTION_ENDBR64)
		stub += sizeof(__u32);
	if ((__u8)read_instruction_word(stub) == PREFIX_BND)
		stub++;

	__u64 end = stub + RIP_RELATIVE_SIZE, got_entry = get_relative_address(end);

	/* With lazy binding the GOT stays writable, and a push follows the jump. */
	return (__u16)read_instruction_word(stub) == OPCODE_JUMP_RIP_RELATIVE &&
	       pointer_equals(got_entry, function) &&
	       ((__u8)read_instruction_word(end) == OPCODE_PUSH || is_read_only(got_entry));
}

/* Returns whether the call that returns to `return_address` can call nothing but `function`. */
VERIFIED_ONCE long call_has_fixed_target(__u64 return_address, __u64 function)
{
	__u16 opcode = read_instruction_word(return_address - RIP_RELATIVE_SIZE);
	__u64 operand = get_relative_address(return_address);

	if (opcode >> 8 == OPCODE_CALL)
		return operand == function || is_plt_stub_of(operand, function);
	return opcode == OPCODE_CALL_RIP_RELATIVE && pointer_equals(operand, function) &&
	       is_read_only(operand);
}

#else

#define INSTRUCTION_SIZE 4ULL
#define OPCODE_BL 0x25
#define ADRP_X16_MASK 0x9f00001f
#define ADRP_X16 0x90000010
#define IMMEDIATE_12_MASK (0xfffU << 10)
#define LDR_X17_X16 0xf9400211
#define ADD_X16_X16 0x91000210

SHARED_INLINE __s64 sign_extend(__u64 value, int bit_count)
{
	return (__s64)(value << (64 - bit_count)) >> (64 - bit_count);
}

/* A stub is adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; br x17. */
SHARED_INLINE bool is_plt_stub_of(__u64 stub, __u64 function)
{
	__u32 adrp = read_instruction_word(stub);
	__u32 ldr = read_instruction_word(stub + INSTRUCTION_SIZE);
	__u32 add = read_instruction_word(stub + 2 * INSTRUCTION_SIZE);
	__u64 page = (stub >> 12) + sign_extend(adrp >> 5 << 2 | (adrp >> 29 & 3), 21);
	__u64 offset = ((ldr & IMMEDIATE_12_MASK) >> 10) * sizeof(__u64);

	return (adrp & ADRP_X16_MASK) == ADRP_X16 && (ldr & ~IMMEDIATE_12_MASK) == LDR_X17_X16 &&
	       (add & ~IMMEDIATE_12_MASK) == ADD_X16_X16 &&
	       pointer_equals((page << 12) + offset, function);
}

/* Returns whether the call that returns to `return_address` can call nothing but `function`. */
VERIFIED_ONCE long call_has_fixed_target(__u64 return_address, __u64 function)
{
	__u64 address = return_address - INSTRUCTION_SIZE;
	__u32 instruction = read_instruction_word(address);
	__u64 target = address + sign_extend(instruction, 26) * INSTRUCTION_SIZE;

	return instruction >> 26 == OPCODE_BL &&
	       (target == function || is_plt_stub_of(target, function));
}

#endif
