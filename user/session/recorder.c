#include "session/recorder.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "binary/image.h"
#include "session/call_gate.h"
#include "session/flight_window.h"

/* A rotation has every hot stack sent again, and drops those that were cold since the last. */
#define DEFAULT_ROTATION_PERIOD (10 * NS_PER_SECOND)
/* Tests shorten the period with this variable. */
#define ROTATION_VARIABLE "HYBTRACE_ROTATION_MS"
#define ROTATION_GROWTH 65536
#define RETIREMENT_AGE (NS_PER_SECOND / 4)

/* Sums over all batches. */
struct event_totals {
	uint64_t seen;
	uint64_t recorded_samples, recorded_weight;
	uint64_t missed_hits;
};

struct Recorder {
	const Plan *plan;
	Kernel *kernel;
	Sources *sources;
	Ledger *ledger;
	Intake *intake;
	struct tally *tallies; /* by event, since the last batch */
	unsigned side;         /* the one that has just been collected */
	uint64_t rotation_period;
	uint64_t snapshot_start, rotation_time, retirement_time;
	uint64_t kernel_time; /* of the last change to its code, when that side was collected */
	struct recorder_totals totals;
	struct event_totals *event_totals; /* by event */
	bool has_reported_gate_loss;
};

static uint64_t get_rotation_period(void)
{
	uint64_t milliseconds = g_ascii_strtoull(g_getenv(ROTATION_VARIABLE) ?: "", nullptr, 10);

	return milliseconds * NS_PER_MS ?: DEFAULT_ROTATION_PERIOD;
}

Recorder *recorder_new(const Plan *plan, Kernel *kernel, Sources *sources, Namer *namer,
                       const GArray *processes)
{
	const struct settings *settings = kernel_settings(kernel);
	bool needs_mappings = settings->user_stacks || (settings->key_parts & KEY_DATA_ADDRESS);
	Recorder *recorder = g_new(Recorder, 1);
	struct intake_parts parts = {
		plan,
		kernel,
		sources_sideband(sources),
		ledger_new(),
		namer_kernel_names(namer),
		.follow_all = needs_mappings && !processes && !settings->follow_command,
	};

	*recorder = (Recorder){
		plan,
		kernel,
		sources,
		parts.ledger,
		intake_new(&parts),
		g_aligned_alloc0(settings->event_count, sizeof(struct tally),
		                 alignof(struct tally)),
		.rotation_period = get_rotation_period(),
		.rotation_time = clock_now(),
		.event_totals = g_new0(struct event_totals, settings->event_count),
	};
	if (parts.follow_all)
		processes_read_all(intake_processes(recorder->intake));
	for (guint i = 0; needs_mappings && processes && i < processes->len; i++)
		processes_read(intake_processes(recorder->intake),
		               g_array_index(processes, pid_t, i), true);
	return recorder;
}

void recorder_free(Recorder *recorder)
{
	ledger_free(recorder->ledger);
	intake_free(recorder->intake);
	g_aligned_free(recorder->tallies);
	g_free(recorder->event_totals);
	g_free(recorder);
}

Intake *recorder_intake(Recorder *recorder)
{
	return recorder->intake;
}

void recorder_set_enabled(Recorder *recorder, bool enabled)
{
	if (!recorder->snapshot_start)
		recorder->snapshot_start = clock_now();
	if (!enabled)
		kernel_set_enabled(recorder->kernel, false);
	sources_set_enabled(recorder->sources, enabled);
	if (enabled)
		kernel_set_enabled(recorder->kernel, true);
}

static bool is_rotation_due(const Recorder *recorder, uint64_t now)
{
	uint64_t age = now - recorder->rotation_time;

	/* The flight rings hold ids, whose meanings have to last as long. */
	return age > recorder->plan->flight && (age >= recorder->rotation_period ||
	                                        ledger_growth(recorder->ledger) >= ROTATION_GROWTH);
}

bool recorder_wants_tick(const Recorder *recorder)
{
	return ledger_growth(recorder->ledger) >= ROTATION_GROWTH &&
	       is_rotation_due(recorder, clock_now());
}

/* Returns whether the kernel needs a new salt. */
static bool rotate_if_due(Recorder *recorder)
{
	struct intake_news *news = intake_news(recorder->intake);
	bool needs_salt = image_take_late_open() || news->kernel_code_changed;
	uint64_t now = clock_now();

	news->kernel_code_changed = false;
	if (!is_rotation_due(recorder, now))
		return needs_salt;
	ledger_rotate(recorder->ledger);
	intake_rotate(recorder->intake);
	recorder->rotation_time = now;
	return true;
}

static void take_count(uint64_t id, const struct amount *amount, void *data)
{
	Recorder *recorder = data;

	ledger_count(recorder->ledger, recorder->side, id, amount);
}

/* After a flip, every definition and spill of the quiet side is in the ring. */
static void collect(Recorder *recorder)
{
	uint64_t now = clock_now();

	recorder->kernel_time = intake_drain_for_naming(recorder->intake);
	kernel_collect(recorder->kernel, recorder->side, take_count, recorder, recorder->tallies);
	if (now - recorder->retirement_time >= RETIREMENT_AGE) {
		processes_retire(intake_processes(recorder->intake));
		recorder->retirement_time = now;
	}
}

static void scale(struct amount *amount, double factor)
{
	for (int i = 0; factor != 1 && i < MAX_VALUES; i++)
		amount->values[i] = (uint64_t)round((double)amount->values[i] * factor);
}

static void add_to_totals(struct recorder_totals *totals, const struct stack_count *count)
{
	const Stack *stack = count->stack;

	totals->recorded += count->amount.samples;
	if (stack->is_truncated)
		totals->truncated += count->amount.samples;
	if (stack->was_finished_by_us)
		totals->unwound_in_user += count->amount.samples;
	else
		totals->unwound_in_kernel += count->amount.samples;
}

/* The mean weight of a hit of `event`, from its recorded samples or else from its rate. */
static uint64_t estimate_hit_weight(const Event *event, const struct event_totals *totals)
{
	/* BPF applies the rate of a tracepoint or a probe, so a sample stands for many hits. */
	bool is_overflow = event_program_type(event) == PROGRAM_PERF_EVENT;
	uint64_t mean = totals->recorded_weight / MAX(totals->recorded_samples, 1);

	if (!is_overflow && !event_is_wait(event))
		return event->frequency ? 1 : MAX(mean / MAX(event->period, 1), 1);
	if (mean)
		return mean;
	return event->kind == EVENT_CLOCK && event->frequency ? NS_PER_SECOND / event->frequency
	                                                      : MAX(event->period, 1);
}

/* Counts the hits that no program handled as lost. */
static void add_missed_hits(Recorder *recorder, const GArray *counts)
{
	const EventList *events = recorder->plan->events;

	for (guint i = 0; i < counts->len; i++) {
		const struct stack_count *count = &g_array_index(counts, struct stack_count, i);
		struct event_totals *totals = &recorder->event_totals[count->stack->key.event];

		totals->recorded_samples += count->amount.samples;
		totals->recorded_weight += count->amount.values[0];
	}
	for (guint i = 0; i < events->events->len; i++) {
		struct event_totals *totals = &recorder->event_totals[i];
		uint64_t hit_count = kernel_take_missed_hits(recorder->kernel, i);

		totals->missed_hits += hit_count;
		recorder->tallies[i].seen += hit_count;
		recorder->tallies[i].lost.samples += hit_count;
		recorder->tallies[i].lost.values[0] +=
			hit_count * estimate_hit_weight(event_list_get(events, i), totals);
	}
}

static Batch *make_batch(Recorder *recorder)
{
	const EventList *events = recorder->plan->events;
	Batch *batch =
		batch_new(ledger_take(recorder->ledger, recorder->side), events->events->len);
	g_autofree double *factors = g_new(double, events->events->len);
	struct amount orphans = ledger_take_orphans(recorder->ledger);
	uint32_t wait_event = recorder->plan->kernel.settings.wait_event;

	/* Only a wait can outlive its stack's meaning, when the ring was too full to renew it. */
	amount_add(&recorder->tallies[wait_event == NO_EVENT ? 0 : wait_event].lost, &orphans,
	           MAX_VALUES);
	if (call_gate_filter_counts(recorder->plan, batch->counts, recorder->tallies) &&
	    !recorder->has_reported_gate_loss) {
		log_warning(
			"after a tail call by the gated function, some samples may or may not be "
			"inside the gate, and count as lost; gate on its caller, or compile it "
			"with -fno-optimize-sibling-calls");
		recorder->has_reported_gate_loss = true;
	}
	add_missed_hits(recorder, batch->counts);
	for (guint i = 0; i < events->events->len; i++) {
		struct tally *tally = &recorder->tallies[i];

		factors[i] = sources_take_scale(recorder->sources, event_list_get(events, i));
		scale(&tally->lost, factors[i]);
		g_array_index(batch->tallies, struct batch_tally, i) =
			(struct batch_tally){ tally->seen, tally->filtered, tally->lost };
		if (event_list_get(events, i)->role == EVENT_RECORDED)
			recorder->totals.lost += tally->lost.samples;
		recorder->event_totals[i].seen += tally->seen;
		*tally = (struct tally){};
	}
	for (guint i = 0; i < batch->counts->len; i++) {
		struct stack_count *count = &g_array_index(batch->counts, struct stack_count, i);

		count->kernel_until = recorder->kernel_time;
		scale(&count->amount, factors[count->stack->key.event]);
		add_to_totals(&recorder->totals, count);
	}
	return batch;
}

Batch *recorder_tick(Recorder *recorder)
{
	recorder->side = kernel_flip(recorder->kernel, rotate_if_due(recorder));
	collect(recorder);
	return recorder->plan->flight ? nullptr : make_batch(recorder);
}

/* Pausing and flipping together make the rings and the tallies describe one instant. */
static uint64_t land_flight(Recorder *recorder)
{
	g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct flight_sample));
	Flight *flight = sources_flight(recorder->sources);
	uint64_t now = clock_now(), since, whole_since;

	flight_pause(flight);
	recorder->side = kernel_flip(recorder->kernel, false);
	flight_resume(flight);
	recorder->totals.longest_pause = MAX(recorder->totals.longest_pause, clock_now() - now);
	since = MAX(recorder->snapshot_start, now - MIN(recorder->plan->flight, now));
	whole_since = flight_read(flight, since, samples);
	recorder->totals.bytes_from_kernel += samples->len * FLIGHT_SAMPLE_LEAST_SIZE;
	if (whole_since > since)
		log_warning("the flight recorder held only the last %.3f s of %.3f s; "
		            "sample less often, with -c or -F, or add a filter",
		            (double)(now - MIN(whole_since, now)) / NS_PER_SECOND,
		            (double)(now - since) / NS_PER_SECOND);
	collect(recorder);
	flight_window_count(&(struct flight_window){ samples, whole_since,
	                                             whole_since > recorder->snapshot_start },
	                    recorder->ledger, recorder->side, recorder->tallies,
	                    recorder->plan->events->events->len);
	recorder->snapshot_start = MIN(whole_since, now);
	return now;
}

Batch *recorder_snapshot(Recorder *recorder)
{
	uint64_t end;
	Batch *batch;

	kernel_cut_waits(recorder->kernel);
	if (recorder->plan->flight) {
		end = land_flight(recorder);
		batch = make_batch(recorder);
	} else {
		end = clock_now();
		batch = recorder_tick(recorder);
	}
	batch->ends_snapshot = true;
	batch->start = recorder->snapshot_start;
	batch->end = recorder->snapshot_start = end;
	return batch;
}

void recorder_report_gaps(Recorder *recorder)
{
	const EventList *events = recorder->plan->events;

	for (guint i = 0; i < events->events->len; i++) {
		const Event *event = event_list_get(events, i);
		const struct event_totals *totals = &recorder->event_totals[i];

		sources_report_gaps(recorder->sources, event, totals->seen, &recorder->totals.gaps);
		if (event->role == EVENT_CONTROL && totals->missed_hits)
			log_warning("the kernel skipped %" G_GUINT64_FORMAT
			            " hits of %s, so a gate or "
			            "trigger may have missed them; stop other BPF tracers",
			            totals->missed_hits, event->name);
	}
}

struct recorder_totals recorder_totals(const Recorder *recorder)
{
	struct recorder_totals totals = recorder->totals;

	totals.bytes_from_kernel += kernel_ring_end(recorder->kernel) +
	                            sideband_bytes(sources_sideband(recorder->sources));
	totals.mapping_losses = intake_news(recorder->intake)->losses;
	totals.map_bytes = kernel_map_bytes(recorder->kernel);
	return totals;
}
