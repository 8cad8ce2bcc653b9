/*
 * A deliberate fault, which the lock-checking run must detect: creating task storage in
 * sched_switch allocates under the run-queue lock, and waking kswapd takes that lock again.
 */
#include <hybtrace/filter.h>

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, char[2048]);
} storage SEC(".maps");

SEC("tp_btf/sched_switch")
int create_task_storage(void *context)
{
	bpf_task_storage_get(&storage, bpf_get_current_task_btf(), NULL,
	                     BPF_LOCAL_STORAGE_GET_F_CREATE);
	return 0;
}

int hybtrace_filter(struct hybtrace_sample *sample)
{
	return HYBTRACE_KEEP;
}
