/*
 * Who held an address outside the kernel's own image, and when. Modules and BPF programs come and
 * go, and take one another's addresses. Any thread may call these.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct KernelHistory KernelHistory;

/* Past `most_changes`, it forgets the older half, and has no names for their time. */
KernelHistory *kernel_history_new(unsigned most_changes);
void kernel_history_free(KernelHistory *history);

enum code_change_kind {
	CODE_SYMBOL_CAME, /* a BPF program or a trampoline */
	CODE_SYMBOL_WENT,
	CODE_MODULE_CAME,
	CODE_MODULE_WENT,
	CODE_GAP, /* a time in which anything may have changed */
};

struct code_change {
	enum code_change_kind kind;
	uint64_t time;
	uint64_t address, length;
	const char *name;  /* of the symbol or the module */
	uint64_t duration; /* of a gap, which needs none of the last three */
};

/* Copies the name. */
void kernel_history_add_change(KernelHistory *history, const struct code_change *change);

/* Both ends are included. */
struct time_span {
	uint64_t first, last;
};

/* What the kernel called an address at some moment of `asked`. */
struct sighting {
	uint64_t address;
	struct time_span asked;
	char name[]; /* "function" or "function [module]" */
};

/* Takes it. All changes up to the end of `asked` must have been added. */
void kernel_history_add_sighting(KernelHistory *history, struct sighting *sighting);

/*
 * The name of code that ran at the start of the span, if no other code came to its address before
 * the end; else null. The caller frees it.
 */
char *kernel_history_name(KernelHistory *history, uint64_t address, struct time_span ran);
