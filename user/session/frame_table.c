#include "session/frame_table.h"

#include <linux/perf_event.h>
#include <string.h>

#include "profile/interner.h"

#define RECENT_FRAMES 4096
#define RECENT_CHAINS 1024

/* A run of frame numbers. */
struct run {
	uint32_t first, count;
};

/* Leaf first. */
struct listed_stack {
	struct run runs[4];
	bool is_truncated;
};

struct FrameTable {
	Interner *numbers;
	GArray *frames;                  /* struct raw_frame, by number */
	GArray *runs;                    /* uint32_t */
	GArray *stacks;                  /* struct listed_stack */
	uint64_t jit_time, kernel_until; /* of the count that is being added */

	Profile *profile;
	uint32_t *locations; /* by number */
	GArray *scratch;

	/* Most frames and chains repeat, and these spare them the search and the hashing. */
	struct recent_frame {
		const void *space;
		uint64_t address;
		uint32_t number;
	} recent_frames[RECENT_FRAMES];
	struct recent_chain {
		const uint64_t *frames;
		const Layout *layout;
		uint64_t time, until;
		struct run run;
	} recent_chains[RECENT_CHAINS];
};

FrameTable *frame_table_new(void)
{
	FrameTable *table = g_new0(FrameTable, 1);

	table->numbers = interner_new();
	table->frames = g_array_new(false, false, sizeof(struct raw_frame));
	table->runs = g_array_new(false, false, sizeof(uint32_t));
	table->stacks = g_array_new(false, false, sizeof(struct listed_stack));
	table->scratch = g_array_new(false, false, sizeof(uint32_t));
	return table;
}

void frame_table_free(FrameTable *table)
{
	interner_free(table->numbers);
	g_array_unref(table->frames);
	g_array_unref(table->runs);
	g_array_unref(table->stacks);
	g_array_unref(table->scratch);
	g_free(table->locations);
	g_free(table);
}

static uint32_t number_frame(FrameTable *table, struct raw_frame frame)
{
	const uint64_t key[] = { frame.kind, (uintptr_t)frame.image, frame.address, frame.time };
	uint32_t number = interner_add(table->numbers, key, sizeof(key));

	if (number == table->frames->len)
		g_array_append_val(table->frames, frame);
	return number;
}

static uint32_t number_user_frame(FrameTable *table, const Stack *stack, uint64_t address)
{
	struct recent_frame *recent =
		&table->recent_frames[hash_mix((uintptr_t)stack->layout, address) % RECENT_FRAMES];
	const struct mapping *mapping;

	if (recent->address == address && recent->space == stack->layout)
		return recent->number;
	mapping = layout_find(stack->layout, address);
	if (!mapping)
		return number_frame(table, (struct raw_frame){ RAW_FRAME_UNMAPPED });
	if (!mapping->image)
		return number_frame(table,
		                    (struct raw_frame){ RAW_FRAME_ANONYMOUS, .jit = stack->jit,
		                                        address, table->jit_time });
	*recent = (struct recent_frame){
		stack->layout, address,
		number_frame(table, (struct raw_frame){ RAW_FRAME_FILE, .image = mapping->image,
		                                        mapping_offset(mapping, address) })
	};
	return recent->number;
}

static struct run list_frames(FrameTable *table, const Stack *stack, bool in_kernel,
                              const uint64_t *addresses, uint32_t count, bool are_callers)
{
	struct run run = { table->runs->len };
	uint32_t *numbers = &g_array_index(g_array_set_size(table->runs, run.first + count),
	                                   uint32_t, run.first);

	for (uint32_t i = 0; i < count; i++) {
		if (!in_kernel) {
			numbers[run.count++] = number_user_frame(table, stack, addresses[i]);
		} else if (addresses[i] < PERF_CONTEXT_MAX) {
			/* Unlike our own unwinder, the kernel's gives plain return addresses. */
			numbers[run.count++] = number_frame(
				table,
				(struct raw_frame){ RAW_FRAME_KERNEL, .until = table->kernel_until,
			                            .address = addresses[i] - are_callers,
			                            .time = stack->kernel_time });
		}
	}
	return run;
}

static void list_side(FrameTable *table, const Stack *stack, bool in_kernel, struct run *runs)
{
	const struct frames *frames = in_kernel ? &stack->kernel : &stack->user;
	const struct chain *chain = &frames->callers;
	const Layout *layout = in_kernel ? nullptr : stack->layout;
	uint64_t time = in_kernel ? stack->kernel_time : table->jit_time;
	uint64_t until = in_kernel ? table->kernel_until : 0;
	struct recent_chain *recent =
		&table->recent_chains[hash_mix(0, (uintptr_t)chain->frames) % RECENT_CHAINS];

	if (!frames->leaf)
		return;
	runs[0] = list_frames(table, stack, in_kernel, &frames->leaf, 1, false);
	if (!chain->depth)
		return;
	if (recent->frames != chain->frames || recent->layout != layout || recent->time != time ||
	    recent->until != until)
		*recent = (struct recent_chain){ chain->frames, layout, time, until,
			                         list_frames(table, stack, in_kernel, chain->frames,
			                                     chain->depth, true) };
	runs[1] = recent->run;
}

static uint32_t number_at(const FrameTable *table, const struct run runs[2], size_t index)
{
	return g_array_index(table->runs, uint32_t,
	                     index < runs[0].count ? runs[0].first + index
	                                           : runs[1].first + index - runs[0].count);
}

/* Replaces the user's two runs with one that has the interpreter's frames in it. */
static void weave_script(FrameTable *table, const Stack *stack, struct run runs[2],
                         bool *is_truncated)
{
	size_t count = runs[0].count + runs[1].count;
	g_autofree bool *in_loop = g_new0(bool, count);

	for (size_t i = 0; stack->interpreter && i < count; i++) {
		const struct raw_frame *frame =
			&g_array_index(table->frames, struct raw_frame, number_at(table, runs, i));

		in_loop[i] =
			interpreter_is_in_loop(stack->interpreter, frame->image, frame->address);
	}

	g_autoptr(GArray) woven = script_weave(stack->script, in_loop, count, is_truncated);
	struct run run = { table->runs->len, woven->len };

	for (guint i = 0; i < woven->len; i++) {
		const struct woven_frame *frame = &g_array_index(woven, struct woven_frame, i);
		const struct script_frame *interpreted = frame->interpreted;
		uint32_t number =
			interpreted
				? number_frame(table, (struct raw_frame){ RAW_FRAME_INTERPRETED,
		                                                          .code = interpreted->code,
		                                                          interpreted->line })
				: number_at(table, runs, frame->native);

		g_array_append_val(table->runs, number);
	}
	runs[0] = run;
	runs[1].count = 0;
}

void frame_table_add(FrameTable *table, const struct stack_count *count)
{
	const Stack *stack = count->stack;
	struct listed_stack listed = { .is_truncated = stack->is_truncated };

	table->jit_time = stack->jit_time ?: count->map_size;
	table->kernel_until = count->kernel_until;
	list_side(table, stack, true, listed.runs);
	list_side(table, stack, false, listed.runs + 2);
	if (stack->script)
		weave_script(table, stack, listed.runs + 2, &listed.is_truncated);
	g_array_append_val(table->stacks, listed);
	for (size_t i = 0; i < G_N_ELEMENTS(listed.runs); i++) {
		if (listed.runs[i].count) {
			uint32_t leaf = g_array_index(table->runs, uint32_t, listed.runs[i].first);

			g_array_index(table->frames, struct raw_frame, leaf).leaf_samples +=
				count->amount.samples;
			break;
		}
	}
}

void frame_table_name(FrameTable *table, Namer *namer, Profile *profile)
{
	table->profile = profile;
	table->locations = g_new(uint32_t, table->frames->len);
	if (table->frames->len)
		namer_locate(namer, (const struct raw_frame *)table->frames->data,
		             table->frames->len, profile, table->locations);
}

static bool is_tracing_frame(const Profile *profile, uint32_t location)
{
	static const char *const prefixes[] = { "bpf_", "__bpf_trace_", "__traceiter_" };
	const struct profile_function *function =
		profile_function(profile, profile_location(profile, location)->lines[0].function);

	for (size_t i = 0; function->kind == FRAME_KERNEL && i < G_N_ELEMENTS(prefixes); i++) {
		if (g_str_has_prefix(profile_string(profile, function->name), prefixes[i]))
			return true;
	}
	return false;
}

uint32_t frame_table_stack(FrameTable *table, size_t number, bool is_wait)
{
	const struct listed_stack *listed =
		&g_array_index(table->stacks, struct listed_stack, number);
	const struct run *runs = listed->runs;
	size_t most = runs[0].count + runs[1].count + runs[2].count + runs[3].count + 1;
	uint32_t *locations = (uint32_t *)g_array_set_size(table->scratch, most)->data;
	const uint32_t *numbers = (const uint32_t *)table->runs->data;
	size_t depth = 0, first = 0;

	for (const struct run *run = runs; run < runs + G_N_ELEMENTS(listed->runs); run++) {
		for (uint32_t i = 0; i < run->count; i++)
			locations[depth++] = table->locations[numbers[run->first + i]];
	}
	/* Our program is among the first few frames, and may be one that has no name. */
	for (size_t i = 0; is_wait && i < depth && i < first + 2; i++) {
		if (is_tracing_frame(table->profile, locations[i]))
			first = i + 1;
	}
	if (listed->is_truncated)
		locations[depth++] =
			profile_add_named_location(table->profile, MARKER_TRUNCATED, FRAME_MARKER);
	return profile_add_stack(table->profile, locations + first, depth - first);
}
