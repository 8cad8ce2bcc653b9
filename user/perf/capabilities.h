/* Which capabilities the process lacks for tracing, for error messages. */
#pragma once

#include <glib.h>
#include <linux/capability.h>
#include <stdint.h>

/* From this level on, Debian's and Ubuntu's kernels ask CAP_SYS_ADMIN of every perf event. */
#define ADMIN_ONLY_PARANOID_LEVEL 3

#define CAPABILITY_MASK(number) (UINT64_C(1) << (number))
#define TRACING_CAPABILITIES (CAPABILITY_MASK(CAP_BPF) | CAPABILITY_MASK(CAP_PERFMON))
#define UPROBE_CAPABILITIES (TRACING_CAPABILITIES | CAPABILITY_MASK(CAP_SYS_ADMIN))

/*
 * Returns the names of the capabilities in `required_mask` that are not effective, to be freed;
 * empty if there are none. CAP_PERFMON implies CAP_SYS_ADMIN where perf_event_paranoid demands
 * that.
 */
char *perf_format_missing_capabilities(uint64_t required_mask);

/* Call when the kernel has denied opening `subject`. Fails if missing capabilities explain it. */
bool perf_check_capabilities(const char *subject, uint64_t required_mask, GError **error);
