/* Inside user/event: one function for each kind of event, to fill an Event in from its name. */
#pragma once

#include "event/event.h"

/* An event with no name, encoding or site yet. */
Event *event_new(void);
void event_free(Event *event);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Event, event_free)

/* Appends an encoding, and returns its attr for the caller to finish. `cpus` may be null. */
struct perf_event_attr *event_add_encoding(Event *event, uint32_t type, uint64_t config,
                                           const char *cpus);

/* Reads a whole decimal or 0x number. */
bool event_number_parse(const char *text, uint64_t *number);

/* A software, hardware, cache or raw event, off-cpu or wall. False if `name` is none of them. */
bool generic_resolve(Event *event, const char *name);

/* Adds a copy of each name that generic_resolve() knows, less the aliases. */
void generic_add_names(GPtrArray *names);

/* ADDR[/LEN][:rwx] */
bool breakpoint_resolve(Event *event, const char *text, GError **error);

/* An event by its vendor's name. False if libpfm4 is absent or does not know it. */
bool vendor_resolve(Event *event, const char *name);

/* Adds the vendor's names for this host's processor. */
void vendor_add_names(GPtrArray *names);

/* FUNC[+OFFSET] */
bool kprobe_resolve(Event *event, const char *text, GError **error);

/* FILE:FUNC */
bool uprobe_resolve(Event *event, const char *text, GError **error);

/* FILE:PROVIDER:NAME */
bool usdt_resolve(Event *event, const char *text, GError **error);
