/*
 * Weighs each system call by the bytes that it moved, and drops the small and the failed ones.
 *   hybtrace -e syscalls:sys_exit_read,syscalls:sys_exit_write --bpf bytes.c --bpf-set least=512
 */
#include <hybtrace/filter.h>

const volatile __s64 least = 1;

int hybtrace_filter(struct hybtrace_sample *sample)
{
	__s64 bytes = (__s64)sample->retval;

	sample->weight = bytes;
	return bytes >= least ? HYBTRACE_KEEP : HYBTRACE_DROP;
}
