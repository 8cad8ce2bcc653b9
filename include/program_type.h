/* Each kind of attach point needs a BPF program of its own type. */
#pragma once

enum program_type {
	PROGRAM_PERF_EVENT,
	PROGRAM_TRACEPOINT,
	PROGRAM_PROBE,
	PROGRAM_TYPES,
};
