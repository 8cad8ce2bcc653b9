/* What user space shares with the BPF program that names kernel addresses. */
#pragma once

#include "types.h"

struct symbolizer_state {
	__u64 address;
	char name[576]; /* room for the kernel's longest name, and a module's */
};
