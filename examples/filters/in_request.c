/*
 * Keeps a thread's samples only while it is inside a request.
 *   hybtrace --bpf in_request.c -- ./server
 * Change the two SEC() lines to name your own program and function.
 */
#include <hybtrace/filter.h>

/* By thread: how many requests it is inside. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, __u32);
} depths SEC(".maps");

SEC("uprobe/server:handle_request")
int begin_request(void *context)
{
	__u32 thread = bpf_get_current_pid_tgid(), one = 1;
	__u32 *depth = bpf_map_lookup_elem(&depths, &thread);

	if (depth)
		++*depth;
	else
		bpf_map_update_elem(&depths, &thread, &one, BPF_ANY);
	return 0;
}

SEC("uretprobe/server:handle_request")
int end_request(void *context)
{
	__u32 thread = bpf_get_current_pid_tgid();
	__u32 *depth = bpf_map_lookup_elem(&depths, &thread);

	if (depth && --*depth == 0)
		bpf_map_delete_elem(&depths, &thread);
	return 0;
}

int hybtrace_filter(struct hybtrace_sample *sample)
{
	/* Not sample->tid, which is another number if hybtrace runs in a PID namespace. */
	__u32 thread = bpf_get_current_pid_tgid();

	return bpf_map_lookup_elem(&depths, &thread) ? HYBTRACE_KEEP : HYBTRACE_DROP;
}
