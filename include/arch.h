/* All that differs between architectures. Registers go by their DWARF numbers. */
#pragma once

#include "types.h"

#if defined(__TARGET_ARCH_x86) || (defined(__x86_64__) && !defined(__bpf__))
#define ARCH_X86_64 1

#define ARCH_ELF_MACHINE 62
#define REGISTER_SLOTS 16
#define REGISTER_COUNT 16
#define REGISTER_SP 7
#define REGISTER_FP 6
/* The one other register that CFI builds frames on: rbx, in ld.so's lazy binder. */
#define REGISTER_EXTRA 3
#define REGISTER_RETURN 16
/* OpenSSL's assembly builds frames on rax, and so calls only code that leaves it alone. */
#define REGISTER_UNSAVED 0
/* An epilogue's CFI still points at registers that it has popped. */
#define RED_ZONE 128
/* How far a return moves the stack pointer. */
#define RETURN_ADDRESS_SIZE 8
#define SYSCALL_MMAP 9
#define SYSCALL_MPROTECT 10
#define SYSCALL_MUNMAP 11
#define SYSCALL_BRK 12
#define SYSCALL_MREMAP 25
#define SYSCALL_MADVISE 28
#define SYSCALL_CLONE 56
#define SYSCALL_FORK 57

/* Positions, in words, in struct pt_regs. */
#define PT_REGS_BY_NUMBER { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0 }
#define PT_REGS_ARGUMENTS { 14, 13, 12, 11, 9, 8 }
#define PT_REGS_SYSCALL_ARGUMENTS { 14, 13, 12, 7 }
#define PT_REGS_RESULT 10
#define PT_REGS_IP 16
#define PT_REGS_SP 19
#define PT_REGS_WORDS 21

SHARED_INLINE bool arch_is_32_bit(const __u64 *regs)
{
	return *(const __u16 *)&regs[17] == 0x23;
}

/* Negative outside a system call. */
SHARED_INLINE __s64 arch_syscall(const __u64 *regs)
{
	return (__s64)regs[15];
}

/* An exec or a signal moves ip on its way out of one; `syscall` left the old ip in rcx. */
SHARED_INLINE bool arch_is_after_syscall(const __u64 *regs)
{
	return arch_syscall(regs) >= 0 && regs[PT_REGS_IP] == regs[11];
}

SHARED_INLINE __u64 arch_plain_address(__u64 address)
{
	return address;
}

#elif defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define ARCH_ARM64 1

#define ARCH_ELF_MACHINE 183
#define REGISTER_SLOTS 32
#define REGISTER_COUNT 32
#define REGISTER_SP 31
#define REGISTER_FP 29
/* The link register, which a signal frame restores for an interrupted leaf function. */
#define REGISTER_EXTRA 30
#define REGISTER_RETURN 30
/* Go keeps its frame record just below sp. */
#define RED_ZONE 16
#define RETURN_ADDRESS_SIZE 0
#define SYSCALL_MMAP 222
#define SYSCALL_MPROTECT 226
#define SYSCALL_MUNMAP 215
#define SYSCALL_BRK 214
#define SYSCALL_MREMAP 216
#define SYSCALL_MADVISE 233
#define SYSCALL_CLONE 220

#define PT_REGS_BY_NUMBER                                                                          \
	{ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,                          \
	  16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31 }
#define PT_REGS_ARGUMENTS { 0, 1, 2, 3, 4, 5 }
#define PT_REGS_SYSCALL_ARGUMENTS PT_REGS_ARGUMENTS
#define PT_REGS_RESULT 0
#define PT_REGS_SP 31
#define PT_REGS_IP 32
#define PT_REGS_WORDS 34

SHARED_INLINE bool arch_is_32_bit(const __u64 *regs)
{
	return regs[33] & 0x10;
}

SHARED_INLINE __s64 arch_syscall(const __u64 *regs)
{
	return *(const __s32 *)&regs[35];
}

/* An exec moves ip and keeps the system call number, but clears x8, which held that number. */
SHARED_INLINE bool arch_is_after_syscall(const __u64 *regs)
{
	return arch_syscall(regs) >= 0 && (__s32)regs[8] == arch_syscall(regs);
}

/* Drops the pointer authentication code. */
SHARED_INLINE __u64 arch_plain_address(__u64 address)
{
	return address & ((1ULL << 48) - 1);
}

#else
#error "hybtrace supports x86-64 and arm64"
#endif

#define SYSCALL_CLONE3 435
/* On both i386 and arm. */
#define SYSCALL_MREMAP_32_BIT 163

SHARED_INLINE bool arch_is_fork(__s64 syscall)
{
#ifdef SYSCALL_FORK
	if (syscall == SYSCALL_FORK)
		return true;
#endif
	return syscall == SYSCALL_CLONE || syscall == SYSCALL_CLONE3;
}

SHARED_INLINE bool is_kernel_address(__u64 address)
{
	return (__s64)address < 0;
}
