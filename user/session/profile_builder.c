#include "session/profile_builder.h"

#include <string.h>

#include "base/clock.h"
#include "session/frame_table.h"
#include "session/postponed.h"

/* Past this many, stacks in generated code are named with what is known by then. */
#define MAX_POSTPONED 200000
/*
 * Naming costs less in bulk, but a file or a module may go meanwhile, and the end of a run waits
 * for it. So counts are held for a part of the time that the run has lasted, up to these limits.
 */
#define HOLDING_DIVISOR 4
#define MAX_HOLDING_TIME (10 * NS_PER_SECOND)
#define MAX_HELD 8192
#define FIXED_LABELS 9

struct ProfileBuilder {
	const Plan *plan;
	Namer *namer;
	Profile *profile;
	uint32_t *event_ids;   /* in the profile, by the event's index */
	CountTable *postponed; /* or null */
	GArray *held;
	uint64_t start_time, naming_time;
};

static struct profile_column column_of(const Plan *plan, const Event *event)
{
	if (event->kind == EVENT_CLOCK || event_is_wait(event))
		return (struct profile_column){ event->name, UNIT_NANOSECONDS };
	if (filter_weighs(plan->filter, event))
		return (struct profile_column){ event->name };
	return (struct profile_column){ event->name, event->unit, event->scale };
}

static struct profile_event describe_event(const Plan *plan, const Event *event)
{
	struct profile_event described = {
		.name = event->name,
		.period = event->period,
		.shown_column = event->kind != EVENT_CLOCK,
		.column_count = 2,
		.columns = { { COLUMN_SAMPLES }, column_of(plan, event) },
	};

	if (event->kind == EVENT_CLOCK && event->frequency)
		described.period = NS_PER_SECOND / event->frequency;
	if (event_is_wait(event) || filter_weighs(plan->filter, event))
		described.period = 0;
	for (guint i = event->index + 1; i < plan->events->events->len; i++) {
		const Event *member = event_list_get(plan->events, i);

		if (member->role == EVENT_SIBLING && member->leader == event)
			described.columns[described.column_count++] = column_of(plan, member);
	}
	return described;
}

static Profile *start_profile(const Plan *plan, uint32_t *event_ids)
{
	Profile *profile = profile_new();

	for (guint i = 0; i < plan->events->events->len; i++) {
		const Event *event = event_list_get(plan->events, i);
		struct profile_event described = describe_event(plan, event);

		event_ids[i] = event->role == EVENT_RECORDED
		                       ? profile_add_event(profile, &described)
		                       : PROFILE_NONE;
	}
	return profile;
}

Profile *profile_for_plan(const Plan *plan)
{
	g_autofree uint32_t *event_ids = g_new(uint32_t, plan->events->events->len);

	return start_profile(plan, event_ids);
}

ProfileBuilder *profile_builder_new(const Plan *plan, Namer *namer)
{
	ProfileBuilder *builder = g_new0(ProfileBuilder, 1);

	builder->plan = plan;
	builder->namer = namer;
	builder->event_ids = g_new(uint32_t, plan->events->events->len);
	builder->held = stack_counts_new();
	builder->start_time = builder->naming_time = clock_now();
	return builder;
}

void profile_builder_free(ProfileBuilder *builder)
{
	g_clear_pointer(&builder->profile, profile_unref);
	g_clear_pointer(&builder->postponed, count_table_free);
	g_array_unref(builder->held);
	g_free(builder->event_ids);
	g_free(builder);
}

static struct profile_label comm_label(Profile *profile, const char *key, const char *comm)
{
	char text[COMM_SIZE + 1] = {};

	memcpy(text, comm, COMM_SIZE);
	return profile_text_label(profile, key, text);
}

static size_t add_wait_labels(const ProfileBuilder *builder, const struct stack_count *count,
                              const Event *event, struct profile_label *labels)
{
	static const char *const states[] = {
		[HYBTRACE_STATE_RUNNING] = STATE_RUNNING,
		[HYBTRACE_STATE_SLEEPING] = "sleeping",
		[HYBTRACE_STATE_UNINTERRUPTIBLE] = "uninterruptible",
		[HYBTRACE_STATE_RUNNABLE] = "runnable",
	};
	size_t size = 0;

	if (event_is_wait(event))
		labels[size++] =
			profile_text_label(builder->profile, LABEL_STATE, states[count->state]);
	if (count->waker[0])
		labels[size++] = comm_label(builder->profile, LABEL_WAKER, count->waker);
	return size;
}

static uint32_t add_labels(const ProfileBuilder *builder, const struct stack_count *count)
{
	const Plan *plan = builder->plan;
	const Stack *stack = count->stack;
	const Event *event = event_list_get(plan->events, stack->key.event);
	struct profile_label labels[FIXED_LABELS + MAX_KEY_NUMBERS + 1];
	unsigned parts = plan->kernel.settings.key_parts;
	size_t size = add_wait_labels(builder, count, event, labels);
	Profile *profile = builder->profile;

	labels[size++] = comm_label(profile, LABEL_COMM, stack->key.comm);
	if (plan->labels_pid)
		labels[size++] = profile_number_label(profile, LABEL_PID, stack->key.pid);
	if (parts & KEY_TID)
		labels[size++] = profile_number_label(profile, LABEL_TID, stack->key.tid);
	if (parts & KEY_CPU)
		labels[size++] = profile_number_label(profile, LABEL_CPU, stack->key.cpu);
	if (plan->labels_custom || stack->key.label)
		labels[size++] =
			profile_number_label(profile, LABEL_CUSTOM, (int64_t)stack->key.label);
	if (stack->cgroup)
		labels[size++] = profile_text_label(profile, LABEL_CGROUP, stack->cgroup);
	if (stack->region)
		labels[size++] = profile_text_label(profile, LABEL_REGION, stack->region);
	for (guint i = 0; i < plan->field_labels->len; i++) {
		const struct field_label *field =
			&g_array_index(plan->field_labels, struct field_label, i);
		g_autofree char *text = filter_format_key(plan->filter, field->key, event,
		                                          stack->key.numbers, stack->key_text);

		if (text)
			labels[size++] = profile_text_label(profile, field->name, text);
	}
	return profile_add_labels(profile, labels, size);
}

static void add_row(ProfileBuilder *builder, struct profile_row row, const struct amount *amount)
{
	int64_t values[1 + MAX_VALUES] = { (int64_t)amount->samples };

	for (int i = 0; i < MAX_VALUES; i++)
		values[1 + i] = (int64_t)MIN(amount->values[i], INT64_MAX);
	profile_add_row(builder->profile, row, values);
}

static bool have_same_labels(const struct stack_count *a, const struct stack_count *b)
{
	return a->state == b->state && memcmp(a->waker, b->waker, sizeof(a->waker)) == 0 &&
	       memcmp(&a->stack->key, &b->stack->key, sizeof(a->stack->key)) == 0 &&
	       a->stack->region == b->stack->region && !a->stack->key_text;
}

static void add_counts(ProfileBuilder *builder, const GArray *counts)
{
	g_autoptr(FrameTable) table = frame_table_new();
	const struct stack_count *first = (const struct stack_count *)counts->data;
	struct profile_row row = {};

	for (guint i = 0; i < counts->len; i++)
		frame_table_add(table, &first[i]);
	frame_table_name(table, builder->namer, builder->profile);
	for (guint i = 0; i < counts->len; i++) {
		const struct stack_count *count = &first[i];

		row.event = builder->event_ids[count->stack->key.event];
		row.stack = frame_table_stack(table, i, count->state != HYBTRACE_STATE_RUNNING);
		if (i == 0 || !have_same_labels(count - 1, count))
			row.labels = add_labels(builder, count);
		add_row(builder, row, &count->amount);
		profile_add_accounting(
			builder->profile, row.event,
			&(struct profile_accounting){ .recorded = count->amount.samples });
	}
}

static void add_tally(ProfileBuilder *builder, uint32_t event, const struct batch_tally *tally)
{
	Profile *profile = builder->profile;
	uint32_t lost;

	profile_add_accounting(profile, event,
	                       &(struct profile_accounting){ .seen = tally->seen,
	                                                     .filtered = tally->filtered,
	                                                     .lost = tally->lost.samples });
	if (amount_is_empty(&tally->lost))
		return;
	lost = profile_add_named_location(profile, MARKER_LOST, FRAME_MARKER);
	add_row(builder,
	        (struct profile_row){ event, profile_add_stack(profile, &lost, 1),
	                              profile_add_labels(profile, nullptr, 0) },
	        &tally->lost);
}

static void add_postponed(ProfileBuilder *builder)
{
	g_autoptr(CountTable) postponed = g_steal_pointer(&builder->postponed);

	if (postponed)
		add_counts(builder, count_table_get_counts(postponed));
}

static void add_held_if_due(ProfileBuilder *builder, bool is_forced)
{
	uint64_t now = clock_now();
	uint64_t patience = MIN((now - builder->start_time) / HOLDING_DIVISOR, MAX_HOLDING_TIME);

	if (!is_forced && builder->held->len < MAX_HELD && now - builder->naming_time < patience)
		return;
	if (builder->held->len)
		add_counts(builder, builder->held);
	g_array_set_size(builder->held, 0);
	builder->naming_time = now;
}

Profile *profile_builder_add(ProfileBuilder *builder, const Batch *batch)
{
	struct map_measure measure = {};

	if (!builder->profile)
		builder->profile = start_profile(builder->plan, builder->event_ids);
	for (guint i = 0; i < batch->counts->len; i++) {
		struct stack_count *count = &g_array_index(batch->counts, struct stack_count, i);

		if (!count->stack->jit)
			stack_counts_add(builder->held, count);
		else if (postponed_add(&builder->postponed, count, &measure) > MAX_POSTPONED)
			add_postponed(builder);
	}
	add_held_if_due(builder, batch->ends_snapshot);
	for (guint i = 0; i < batch->tallies->len; i++) {
		if (builder->event_ids[i] != PROFILE_NONE)
			add_tally(builder, builder->event_ids[i],
			          &g_array_index(batch->tallies, struct batch_tally, i));
	}
	if (!batch->ends_snapshot)
		return nullptr;
	add_postponed(builder);
	profile_set_run(builder->profile,
	                &(struct profile_run){ .start = clock_to_wall(batch->start),
	                                       .duration = batch->end - batch->start });
	return g_steal_pointer(&builder->profile);
}
