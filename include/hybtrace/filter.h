/*
 * All that a custom filter needs. Define hybtrace_filter(), and pass the file to `hybtrace --bpf`.
 * To read kernel structures, include "vmlinux.h" first. A filter compiled against this header keeps
 * loading in later releases.
 */
#pragma once

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <linux/types.h>
#include <stdbool.h>
#endif

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "sample.h"

#define HYBTRACE_DROP 0
#define HYBTRACE_KEEP 1

/* Runs in the kernel for each sample that passes --filter, before its stack is taken. */
int hybtrace_filter(struct hybtrace_sample *sample);

/* The kernel lets only GPL-compatible code read memory. */
char hybtrace_license[] SEC("license") __weak = "GPL";
