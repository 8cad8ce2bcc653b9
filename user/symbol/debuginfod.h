/* Downloads from the debuginfod servers in $DEBUGINFOD_URLS, through elfutils' client and cache. */
#pragma once

#include "binary/elf_file.h"

typedef struct Debuginfod Debuginfod;

/* Loads the client library, which is slow to load and so is not linked. */
Debuginfod *debuginfod_new(GError **error);
void debuginfod_free(Debuginfod *servers);

/*
 * A descriptor of the debug file with a build ID, or -1. A signal ends the wait. After that, or
 * after a timeout, no further request is made and the failure goes to io_helper_fail().
 */
int debuginfod_fetch(Debuginfod *servers, const struct build_id *id);
