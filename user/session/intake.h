/*
 * Reads the BPF ring and the side-band rings as one history. Each stack is tied to the mappings of
 * its moment, finished if BPF could not, and entered in the ledger.
 */
#pragma once

#include "perf/sideband.h"
#include "process/processes.h"
#include "session/ledger.h"
#include "session/plan.h"
#include "symbol/kernel_names.h"

typedef struct Intake Intake;

struct intake_parts {
	const Plan *plan;
	Kernel *kernel;
	Sideband *sideband;
	Ledger *ledger;
	KernelNames *kernel_names;
	bool follow_all; /* any process may be sampled */
};

/* The parts must outlive it. */
Intake *intake_new(const struct intake_parts *parts);
void intake_free(Intake *intake);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Intake, intake_free)

Processes *intake_processes(Intake *intake);

/* Takes in all that was sent before the call. */
void intake_drain(Intake *intake);

/* Likewise, and leaves those stacks ready to be named. Returns when kernel code last changed. */
uint64_t intake_drain_for_naming(Intake *intake);

/* Call with ledger_rotate(). */
void intake_rotate(Intake *intake);

struct intake_news {
	bool was_triggered;
	bool kernel_code_changed; /* so a kernel address may have a new meaning */
	uint64_t alert_until;     /* an interpreter is starting: drain often, to see its mappings */
	unsigned losses;          /* of mapping records, in all */
};

/* The caller clears the flags that it has acted on. */
struct intake_news *intake_news(Intake *intake);
