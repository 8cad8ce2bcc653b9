/* Inside user/event: the sites of a uprobe or a uretprobe. */
#pragma once

#include "event/event.h"
#include "event/probed_file.h"

/*
 * Adds sites to `event` for each struct probed_symbol in `functions`: its entry, and its exits if
 * event->is_return. `symbols` is the result of probed_file_symbols().
 */
bool function_sites_add(Event *event, const ProbedFile *file, const GArray *symbols,
                        const GArray *functions, GError **error);

/*
 * Reduces a return probe to the site of its return instruction, for perf to count. Returns false
 * if it has several exits.
 */
bool function_sites_keep_only_return(Event *event);
