/* Runs a custom filter's SEC("uretprobe/...") program at those hits of its sites that are returns.
 */
#pragma once

#include "event/event.h"
#include "kernel/object.h"

typedef struct CustomReturn CustomReturn;

/* Loads the dispatcher for the sites of `events`. `handler` must be loaded. */
CustomReturn *custom_return_new(const EventList *events, const struct bpf_program *handler,
                                bool reads_registers, GError **error);

/* The program to attach to the sites, with their numbers as cookies. */
int custom_return_get_program_fd(const CustomReturn *dispatcher);

/* Warns if the handler has missed returns. */
void custom_return_free(CustomReturn *dispatcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CustomReturn, custom_return_free)
