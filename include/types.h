/* The integer types and macros that shared headers use, for BPF and for native code alike. */
#pragma once

#include <stddef.h>

#ifdef __bpf__
typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
#else
#include <linux/types.h>
#endif

#define SHARED_INLINE static inline __attribute__((always_inline, unused))

#define READ_ONCE(place) (*(const volatile typeof(place) *)&(place))
#define WRITE_ONCE(place, value) (*(volatile typeof(place) *)&(place) = (value))

/* Compares the very register that it returns, so that the verifier learns its bound. */
SHARED_INLINE __u64 at_most(__u64 value, __u64 limit)
{
#ifdef __bpf__
	__asm__("if %0 <= %1 goto +1\n%0 = %1" : "+r"(value) : "r"(limit));
	return value;
#else
	return value < limit ? value : limit;
#endif
}

/* Hides what the compiler knows of a value, so that it keeps a bound that the verifier needs. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

/* `index` modulo a power of two, worked out where the verifier can see it. */
SHARED_INLINE __u64 bounded(__u64 index, __u64 size)
{
	OPAQUE(index);
	index &= size - 1;
	OPAQUE(index);
	return index;
}

/* For a given `value`, a bijection of `hash`: no step can lose what came before it. */
SHARED_INLINE __u64 hash_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 32);
}
