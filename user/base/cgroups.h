/* cgroup v2, wherever it is mounted: between paths and the IDs that BPF sees. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The mount point, to be freed; null if there is none. */
char *cgroups_mount_point(void);

typedef struct Cgroups Cgroups;

Cgroups *cgroups_new(void);
void cgroups_free(Cgroups *cgroups);

/* A new GRefString: the path from the mount point, or the ID if the cgroup is gone or hidden. */
char *cgroups_path(Cgroups *cgroups, uint64_t id);
