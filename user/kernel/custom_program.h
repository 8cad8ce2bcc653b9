/* A program that a custom filter brings with it, attached where its SEC() says. */
#pragma once

#include <bpf/libbpf.h>
#include <glib.h>

#include "perf/task_probes.h"

typedef struct CustomProgram CustomProgram;

/* Finds the place, and readies the program for loading. `path` is the filter's, and must last. */
CustomProgram *custom_program_new(struct bpf_program *program, const char *path, GError **error);

bool custom_program_attach(CustomProgram *own, TaskProbes *task_probes, GError **error);

/* Detaches it. */
void custom_program_free(CustomProgram *own);
