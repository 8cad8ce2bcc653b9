/*
 * Labels each sample with the tenant that its thread last began to serve.
 *   hybtrace --bpf tenant.c --by label --bpf-dump requests -- ./server
 * Change the SEC() line to name a function of yours whose first argument is the tenant.
 */
#include <hybtrace/filter.h>

/* The kernel frees a thread's entry when the thread exits. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, __u32);
} tenants SEC(".maps");

/* By tenant. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u64);
} requests SEC(".maps");

SEC("uprobe/server:handle_request")
int BPF_KPROBE(note_tenant, __u32 tenant)
{
	__u32 *current = bpf_task_storage_get(&tenants, bpf_get_current_task_btf(), NULL,
	                                      BPF_LOCAL_STORAGE_GET_F_CREATE);
	__u64 zero = 0, *count;

	if (current)
		*current = tenant;
	bpf_map_update_elem(&requests, &tenant, &zero, BPF_NOEXIST);
	count = bpf_map_lookup_elem(&requests, &tenant);
	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}

int hybtrace_filter(struct hybtrace_sample *sample)
{
	__u32 *current = bpf_task_storage_get(&tenants, bpf_get_current_task_btf(), NULL, 0);

	sample->label = current ? *current : 0;
	return HYBTRACE_KEEP;
}
