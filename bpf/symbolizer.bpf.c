/* Has the kernel name its own addresses. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "symbolizer_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct symbolizer_state state SEC(".data.state");

/* Never attached: user space runs it. */
SEC("raw_tp")
int symbolize(void *context)
{
	static const char format[] = "%ps";

	return bpf_snprintf(state.name, sizeof(state.name), format, &state.address,
	                    sizeof(state.address)) < 0;
}
