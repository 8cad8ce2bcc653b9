/*
 * Names for kernel addresses. The kernel's own image never changes, so it is asked about at naming.
 * Other code may be gone by then, so it is asked about as its stacks arrive.
 */
#pragma once

#include "symbol/kernel_history.h"

typedef struct KernelNames KernelNames;

KernelNames *kernel_names_new(void);
void kernel_names_free(KernelNames *names);

/* For the thread that drains. */

void kernel_names_add_change(KernelNames *names, const struct code_change *change);

/* Tells of an address that will need a name. */
void kernel_names_expect(KernelNames *names, uint64_t address);

/*
 * Says that all changes up to `time` have been added. Returns false if an address was asked about
 * after that time: it has no name until a later call.
 */
bool kernel_names_settle(KernelNames *names, uint64_t time);

/* For the thread that names. As kernel_history_name(), for any address that was expected. */
char *kernel_names_find(KernelNames *names, uint64_t address, struct time_span ran);
