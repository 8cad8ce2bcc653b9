/* Attached to the sites of a custom filter's return probe; runs its program at each return. */
#include "call_tracking.h"
#include "probe_stats.h"

const volatile struct custom_return_settings return_settings SEC(".rodata.returns");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} return_handler SEC(".maps");

SEC("kprobe")
int dispatch_return(struct pt_regs *context)
{
	__u32 index = bpf_get_attach_cookie(context);
	struct call_result call = { .dropped_event = NO_EVENT };

	call_track(sites_at(index), index, &call);
	if (call.dropped_event != NO_EVENT ||
	    (call.call_count && call.has_escaped && return_settings.reads_registers))
		count_untracked_hit();
	else if (call.call_count)
		bpf_tail_call(context, &return_handler, 0);
	return 0;
}

/* The helpers that read memory are open only to GPL-compatible programs. */
char custom_return_licence[] SEC("license") = "Dual MIT/GPL";
