/* Confirms against the unwound stack what BPF has decided for a gate on a call. */
#pragma once

#include "session/plan.h"

/*
 * Removes each struct stack_count in `counts` whose stack has no call of the gated function from
 * its key's gate_caller, and adds its samples to `filtered` in `event_stats`, which has an entry
 * for each event. Moves those that may be on either side of the gate to `lost`, and returns their
 * sample count.
 */
uint64_t call_gate_filter_counts(const Plan *plan, GArray *counts, struct tally *event_stats);
