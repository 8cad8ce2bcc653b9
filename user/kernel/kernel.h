/* The kernel side of a recording: its programs, and the memory that it shares with us. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "control.h"
#include "event/event.h"
#include "kernel/custom.h"
#include "lane.h"
#include "lessons.h"

typedef struct Kernel Kernel;

struct kernel_plan {
	/* kernel_load() works out what follows from the host and from the members below. */
	struct settings settings;
	const EventList *events;
	const enum duty *duties; /* one for each event */
	GArray *expression;      /* struct bpf_insn; null if there is no filter to run */
	CustomFilters *custom;
};

/* Loads the programs and attaches those that are not for perf events. Starts paused, on side 0. */
Kernel *kernel_load(const struct kernel_plan *plan, GError **error);
void kernel_free(Kernel *kernel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kernel, kernel_free)

const struct settings *kernel_settings(const Kernel *kernel);

/* Whether an event can fire as fast as the target runs, and not just at a sampling rate. */
bool kernel_can_flood(const Kernel *kernel);
struct lessons *kernel_lessons(const Kernel *kernel);
/* A flag to set when the lessons first tell of an interpreter. */
__u32 *kernel_has_interpreters(const Kernel *kernel);
uint64_t kernel_map_bytes(const Kernel *kernel);

/* Setting up perf events. */

/* -1 if the plan has no site of this type. */
int kernel_program_fd(const Kernel *kernel, enum program_type type);
/* Attaches a program with a cookie. Returns the link's descriptor, or a negative errno. */
int kernel_link(void *data, int program_fd, int perf_fd, uint64_t cookie);
bool kernel_set_sibling(Kernel *kernel, unsigned slot, int cpu, int perf_fd, GError **error);
bool kernel_set_flight_ring(Kernel *kernel, int cpu, int perf_fd, GError **error);

/* Our next child process is the command to follow. */
void kernel_expect_command(Kernel *kernel);

/* Makes a running process, and all that it forks from now on, targets of settings.follow_command.
 */
void kernel_follow_process(Kernel *kernel, pid_t pid);

/* Steering. Each returns once no program still acts on the former state. */

/* Also starts or ends the waits of the threads that are off the CPU. */
void kernel_set_enabled(Kernel *kernel, bool enabled);
bool kernel_is_enabled(const Kernel *kernel);

/* The same for one recorded event, given settings.can_disable_events. All start enabled. */
void kernel_set_event_enabled(Kernel *kernel, unsigned event_index, bool enabled);

/* Changes nothing, so that memory which has been unlinked can then be used again. */
void kernel_synchronize(Kernel *kernel);

/* Charges the waits in progress, and the counters of running threads, up to now. */
void kernel_cut_waits(Kernel *kernel);

/*
 * Moves counting to the other side, and returns the side that is now quiet. With `new_salt`, each
 * stack that is still in use is defined again under a new id.
 */
unsigned kernel_flip(Kernel *kernel, bool new_salt);

/* Reading. */

typedef void kernel_count_handler(uint64_t id, const struct amount *amount, void *data);

/* Hands over and clears the quiet side's counts, and adds its tallies, one an event, to `sums`. */
void kernel_collect(Kernel *kernel, unsigned side, kernel_count_handler *handle, void *data,
                    struct tally *sums);

/*
 * Returns the hits of an event since the last call that no program handled: the kernel skipped it,
 * or it found no scratch memory. Their tasks and weights are unknown.
 */
uint64_t kernel_take_missed_hits(Kernel *kernel, unsigned event);

typedef void kernel_record_handler(const struct record_header *record, size_t size, void *data);

/* A position that lies past every record sent so far. It is also the number of bytes sent. */
uint64_t kernel_ring_end(const Kernel *kernel);
void kernel_read_ring(Kernel *kernel, uint64_t end, kernel_record_handler *handle, void *data);

/* Whether the ring was full for a RECORD_MODULE, or its hook was skipped, since the last call. */
bool kernel_missed_module(Kernel *kernel);

/* For edge-triggered polling: most records wake nobody. */
int kernel_ring_fd(const Kernel *kernel);

/* Asks for one wake-up, at the next urgent record or when the ring fills. Call before reading. */
void kernel_want_wake(Kernel *kernel);
