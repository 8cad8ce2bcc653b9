/*
 * Keeps only the threads that have a given nice value.
 *   hybtrace --bpf nice.c --bpf-set nice=10 -d 10s
 */
#include "vmlinux.h"

#include <hybtrace/filter.h>

#define PRIORITY_OF_NICE_0 120

const volatile int nice;

int hybtrace_filter(struct hybtrace_sample *sample)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return task->static_prio - PRIORITY_OF_NICE_0 == nice ? HYBTRACE_KEEP : HYBTRACE_DROP;
}
