/* What user space must know of bpf/custom_chain.bpf.c. */
#pragma once

#define MAX_CUSTOM_FILTERS 8
