/* What BPF knows of each attach point. */
#pragma once

#include "types.h"

#include "call_site.h"
#include "probe_arg.h"

/* The load-time constants of the probe program. */
struct probe_settings {
	bool has_usdt;
	bool has_returns; /* some event is a user-space return probe */
	/* A gate's region is a call of a native function, or of a Go function. */
	bool has_native_call_gate, has_go_call_gate;
};

/* BPF writes these, and user space reports them at the end of a run. */
struct probe_stats {
	__u64 untracked_hits;  /* of gates, triggers and custom return probes */
	__u64 unknown_results; /* recorded returns that are lost for want of their value */
};

enum site_flag {
	SITE_USDT = 1 << 0,
	/* --gate-on names the entry of this site's function, and --gate-off its return. */
	SITE_CALL_GATE = 1 << 1,
};

struct site {
	__u32 event;
	__u32 flags;
	struct probe_arg args[MAX_PROBE_ARGS];
	struct call_site call;
};

/* The size of the call_sets map in a run with return probes. */
#define CALL_SET_COUNT 8192

/* The load-time constants of the program that guards a custom filter's return probe. */
struct custom_return_settings {
	bool reads_registers; /* the filter's program may read the return value */
};
