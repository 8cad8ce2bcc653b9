/* Users' own BPF filters (--bpf): linked into one of our objects, and loaded with it. */
#pragma once

#include "kernel/object.h"
#include "perf/task_probes.h"

typedef struct CustomFilters CustomFilters;

/*
 * Reads, compiles and checks the files of --bpf. Applies --bpf-set, and checks the names of
 * --bpf-dump. Each list is null-terminated, and may be null.
 */
CustomFilters *custom_filters_new(char **paths, char **settings, char **dumps, GError **error);
void custom_filters_free(CustomFilters *filters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CustomFilters, custom_filters_free)

/*
 * A copy of an object, to be freed, with any filters in the place of its weak hybtrace_filter().
 * Updates *size. Call it once.
 */
void *custom_filters_link(CustomFilters *filters, const void *object, size_t *size, GError **error);

/* Makes custom_filters_load() add the filters' uprobes to `task_probes`, not to every process. */
void custom_filters_set_task_probes(CustomFilters *filters, TaskProbes *task_probes);

/* As object_load(), for that copy. It also attaches the programs that the filters bring. */
bool custom_filters_load(CustomFilters *filters, Object *object, GError **error);

/* Shows the maps of --bpf-dump, on stderr. */
void custom_filters_dump(const CustomFilters *filters);

/* Call before the object is freed. */
void custom_filters_detach(CustomFilters *filters);
