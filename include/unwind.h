/* Unwind rules, and the state of a walk up a stack. */
#pragma once

#include "arch.h"

#define MAX_STACK_DEPTH 8192
/* The kernel nests at most this many uretprobes in a thread. */
#define MAX_HIDDEN_RETURNS 64

/* How to find the caller's stack pointer, which DWARF calls the CFA. */
enum rule_kind {
	RULE_PLAIN,         /* sp or fp, plus `offset` */
	RULE_FRAME_POINTER, /* the code has no CFI, so a frame record is assumed */
	RULE_GENERAL,       /* any register plus `offset`, changed by the flags */
	RULE_PLT,    /* sp plus `offset`, and a word more from byte `addend` of an entry on */
	RULE_SIGNAL, /* saved at sp plus `offset`; `return_at` counts from sp too */
	RULE_ROOT,
	RULE_UNSUPPORTED,
};

enum rule_flag {
	RULE_INDIRECT = 1 << 0,           /* load the CFA from that address, then add `addend` */
	RULE_SAVES_FROM_FP = 1 << 1,      /* a realigned frame: the saves count from fp */
	RULE_RETURN_IN_REGISTER = 1 << 2, /* `return_at` is a register's number */
	RULE_TIMED = 1 << 3,              /* the name of this code depends on the time */
	RULE_SWITCHES_STACK = 1 << 4,     /* the caller may be on another stack, even a lower one */
};

#define NOT_SAVED ((__s16)0x7fff)

struct rule {
	__u8 kind;
	__u8 flags;
	__u8 base; /* a register */
	__u8 addend;
	__s32 offset;
	__s32 return_at; /* where the return address is, from the CFA */
	__s16 fp_at;     /* where these registers are saved, from the return address */
	__s16 extra_at;
};

#define FRAME_POINTER_RULE                                                                         \
	((struct rule){ .kind = RULE_FRAME_POINTER,                                                \
	                .base = REGISTER_FP,                                                       \
	                .offset = 16,                                                              \
	                .return_at = -8,                                                           \
	                .fp_at = -8,                                                               \
	                .extra_at = NOT_SAVED })

/* What the machine code says of an innermost function that has no CFI. */
enum leaf_shape {
	LEAF_FRAMED,
	LEAF_FRAMELESS, /* it has pushed nothing */
	LEAF_PUSHED_FP, /* it has pushed fp, and not yet set it */
	LEAF_NEW_THREAD,
};

enum walk_status {
	WALK_ON,
	WALK_ROOT,
	WALK_NEEDS_MEMORY, /* at walk->wanted; nothing has changed */
	WALK_NEEDS_RULE,
	/* Why a stack ends short of its root. */
	WALK_TOO_DEEP,
	WALK_UNREADABLE,
	WALK_UNMAPPED,
	WALK_UNSUPPORTED,
	WALK_LOST_REGISTER,
	WALK_BAD_FRAME,
};

/* A return address that a uretprobe has replaced, and the caller's stack pointer. */
struct hidden_return {
	__u64 address, sp;
};

struct walk {
	__u64 address; /* in the current instruction: a return address less one */
	__u64 wanted;
	__u64 stack_top;  /* 0 where it is not known */
	__u64 trampoline; /* what uretprobes put in place of return addresses, or 0 */
	__u32 known;      /* a bit for each valid register */
	__u8 previous;    /* the last step's rule kind; RULE_ROOT before the first */
	__u8 leaf_shape;
	__u8 on_first_stack; /* the stack that exec made */
	__u8 hidden_count, hidden_next;
	__u8 padding[7];
	__u64 registers[REGISTER_SLOTS];
	struct hidden_return hidden[MAX_HIDDEN_RETURNS]; /* innermost first */
};

#define ALL_REGISTERS (~0U)
#define RESTORED_REGISTERS (1U << REGISTER_SP | 1U << REGISTER_FP | 1U << REGISTER_EXTRA)
#ifdef ARCH_X86_64
#define TRACKED_REGISTERS (RESTORED_REGISTERS | 1U << REGISTER_UNSAVED)
#else
#define TRACKED_REGISTERS RESTORED_REGISTERS
#endif

/* The rule for an innermost function that has no CFI and has not built its frame record. */
SHARED_INLINE void rule_for_bare_leaf(struct rule *rule, enum leaf_shape shape)
{
	rule->base = REGISTER_SP;
	rule->fp_at = NOT_SAVED;
#ifdef ARCH_X86_64
	rule->offset = shape == LEAF_PUSHED_FP ? 16 : 8;
#else
	rule->offset = 0;
	rule->flags |= RULE_RETURN_IN_REGISTER;
	rule->return_at = REGISTER_RETURN;
#endif
}
