/* Describes the attach points of a run to the BPF programs. */
#pragma once

#include "kernel/kernel.h"

/* Before loading: sets settings.probes. */
void sites_configure(Kernel *kernel, const struct kernel_plan *plan);

/* After loading: writes the entry of the `sites` map that describes `site`. */
void sites_fill_entry(struct site *entry, const struct event_site *site,
                      const struct kernel_plan *plan);

/* `object` must be loaded. */
struct probe_stats sites_read_stats(Object *object);

/* Before the object is freed: warns of the hits in struct probe_stats. */
void sites_report_untracked_hits(const Kernel *kernel);
