/*
 * Takes the place of the default hybtrace_filter(), and calls each custom filter in turn. The
 * linker puts the nth of those, renamed, in the place of a weak function here.
 */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "custom_chain.h"
#include "hybtrace/sample.h"

#define EACH_FILTER(apply) apply(0) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7)

static_assert(MAX_CUSTOM_FILTERS == 8, "EACH_FILTER must name every filter");

const volatile __u32 custom_filter_count;

/* A hidden function is verified as part of its caller, so it need not test its pointer for null. */
#define DEFINE_DEFAULT(n)                                                                          \
	__weak __hidden int f##n##_hybtrace_filter(struct hybtrace_sample *sample)                 \
	{                                                                                          \
		return 1;                                                                          \
	}

EACH_FILTER(DEFINE_DEFAULT)

#define CALL(n)                                                                                    \
	if (custom_filter_count > (n) && !f##n##_hybtrace_filter(sample))                          \
		return 0;

int hybtrace_filter(struct hybtrace_sample *sample)
{
	if (!sample)
		return 0;
	EACH_FILTER(CALL)
	return 1;
}
