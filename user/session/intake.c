#include "session/intake.h"

#include <string.h>

#include "base/cgroups.h"
#include "base/clock.h"
#include "kernel/spaces.h"
#include "session/frame_mappings.h"
#include "unwind/finish.h"

/* From its exec until the dynamic linker has mapped an interpreter's library. */
#define INTERPRETER_START (10 * NS_PER_MS)

struct Intake {
	struct intake_parts parts;
	const struct settings *settings;
	Processes *processes;
	Cgroups *cgroups;
	Teacher *teacher;
	Interpreters *interpreters;
	uint8_t **copies; /* of stack blocks, by lane; null until the lane sends one */
	GArray *frames;
	uint64_t kernel_time;     /* of the last change to the kernel's code */
	uint64_t drain_time;      /* the start of the last drain */
	uint64_t hook_skip_count; /* of watch_mappings, as of the last drain */
	struct intake_news news;
};

static bool is_unchanged(const struct space_stamp *stamp, void *intake)
{
	return kernel_space_is_unchanged(((Intake *)intake)->parts.kernel, stamp);
}

static uint32_t read_unobserved_section(pid_t tid, void *intake)
{
	return kernel_read_unobserved_section(((Intake *)intake)->parts.kernel, tid);
}

static void has_changed(const struct space_stamp *stamp, void *intake)
{
	kernel_end_generation(((Intake *)intake)->parts.kernel, stamp);
}

static Jit *jit_of(Process *process)
{
	void **jit = process_attached(process);

	if (!*jit)
		*jit = jit_new(process_pid(process));
	return *jit;
}

static void was_mapped(Process *process, const struct mapped_file *file)
{
	if (jit_is_dump_path(file->path))
		jit_add_dump(jit_of(process), file->path, file->start, file->end);
}

static void has_image(Process *process, const struct mapping *mapping, void *intake)
{
	interpreters_note_mapping(((Intake *)intake)->interpreters, process_live_id(process),
	                          mapping);
}

static void has_ended(void *jit, uint64_t time)
{
	jit_exited(jit, time);
	jit_unref(jit);
}

Intake *intake_new(const struct intake_parts *parts)
{
	Intake *intake = g_new0(Intake, 1);
	const struct settings *settings = kernel_settings(parts->kernel);
	struct processes_setup setup = {
		.follow_all = parts->follow_all,
		.with_data = settings->key_parts & KEY_DATA_ADDRESS,
		.is_unchanged = is_unchanged,
		.read_unobserved_section = read_unobserved_section,
		.has_changed = has_changed,
		.was_mapped = was_mapped,
		.has_image = settings->interpreters ? has_image : nullptr,
		.has_ended = has_ended,
		.data = intake,
	};

	intake->parts = *parts;
	intake->settings = settings;
	intake->processes = processes_new(&setup);
	intake->cgroups = settings->key_parts & KEY_CGROUP ? cgroups_new() : nullptr;
	intake->teacher = teacher_new(kernel_lessons(parts->kernel),
	                              (void (*)(void *))kernel_synchronize, parts->kernel);
	intake->interpreters =
		interpreters_new(kernel_lessons(parts->kernel),
	                         kernel_has_interpreters(parts->kernel), settings->max_depth);
	intake->copies = g_new0(uint8_t *, settings->lane_count);
	intake->frames = g_array_new(false, false, sizeof(uint64_t));
	return intake;
}

void intake_free(Intake *intake)
{
	for (unsigned lane = 0; lane < intake->settings->lane_count; lane++)
		g_free(intake->copies[lane]);
	g_free(intake->copies);
	g_array_unref(intake->frames);
	interpreters_free(intake->interpreters);
	teacher_free(intake->teacher);
	g_clear_pointer(&intake->cgroups, cgroups_free);
	processes_free(intake->processes);
	g_free(intake);
}

Processes *intake_processes(Intake *intake)
{
	return intake->processes;
}

void intake_rotate(Intake *intake)
{
	interpreters_rotate(intake->interpreters);
}

struct intake_news *intake_news(Intake *intake)
{
	return &intake->news;
}

static void note_code_change(Intake *intake, struct code_change change)
{
	kernel_names_add_change(intake->parts.kernel_names, &change);
	intake->kernel_time = MAX(intake->kernel_time, change.time + change.duration);
	intake->news.kernel_code_changed |= change.kind != CODE_SYMBOL_CAME;
}

static void note_symbol(Intake *intake, const struct change *change)
{
	note_code_change(intake, (struct code_change){ change->symbol.removed ? CODE_SYMBOL_WENT
	                                                                      : CODE_SYMBOL_CAME,
	                                               change->time, change->symbol.address,
	                                               change->symbol.length, change->name });
}

static void note_module(Intake *intake, const struct module_record *record)
{
	note_code_change(intake, (struct code_change){ record->header.detail ? CODE_MODULE_WENT
	                                                                     : CODE_MODULE_CAME,
	                                               record->header.id, record->start,
	                                               record->size, record->name });
}

static void note_gap(Intake *intake, uint64_t start, uint64_t end)
{
	note_code_change(intake, (struct code_change){ CODE_GAP, start, .duration = end - start });
}

static void apply_changes(Intake *intake, uint64_t until)
{
	Processes *processes = intake->processes;
	const struct change *change;

	while ((change = sideband_next(intake->parts.sideband, until))) {
		switch (change->kind) {
		case CHANGE_MAP:
			processes_map(processes, &change->map);
			break;
		case CHANGE_FORK:
			processes_fork(processes, change->parent, change->pid, change->time);
			break;
		case CHANGE_EXEC:
			processes_exec(processes, change->pid, change->time);
			break;
		case CHANGE_EXIT:
			processes_exit_thread(processes, change->pid, change->time);
			break;
		case CHANGE_KERNEL_SYMBOL:
			note_symbol(intake, change);
			break;
		case CHANGE_LOSS:
			processes_lose_track(processes, change->lost_until);
			note_gap(intake, change->time, change->lost_until);
			intake->news.losses++;
			break;
		}
	}
}

static uint8_t *copy_of(Intake *intake, unsigned lane)
{
	if (!intake->copies[lane])
		intake->copies[lane] = g_malloc0_n(STACK_BLOCKS, STACK_BLOCK_SIZE);
	return intake->copies[lane];
}

static struct chain callers_among(const void *frames, uint32_t count)
{
	return (struct chain){ .frames = (const uint64_t *)frames + 1, .depth = count - 1 };
}

/* The slow path: goes on from where BPF stopped, and teaches it what it lacked. */
static enum walk_status finish_walk(Intake *intake, const struct stack_record *record, size_t size,
                                    Process *process, Stack *stack)
{
	const Jit *jit = *process_attached(process);
	struct code code = {
		.layout = stack->layout,
		.pid = process_live_id(process),
		.frame_pointers_only = intake->parts.plan->frame_pointers_only,
		.anonymous_flags = jit && jit_names_depend_on_time(jit) ? RULE_TIMED : 0,
	};
	struct stack_memory memory = { copy_of(intake, record->header.lane) };
	GArray *frames = g_array_set_size(intake->frames, 0);
	enum walk_status status;
	struct walk walk;

	memcpy(memory.spans, record->spans, sizeof(memory.spans));
	memcpy(&walk, &record->walk, size - offsetof(struct stack_record, walk));
	if (record->user_chain) {
		g_array_append_val(frames, stack->user.leaf);
		g_array_append_vals(frames, stack->user.callers.frames, stack->user.callers.depth);
	}
	status = walk_finish(&walk, &memory, intake->teacher, &code, intake->settings->max_depth,
	                     frames);
	if (!intake->settings->always_copy)
		teacher_teach_space(intake->teacher, &code, record->space.generation, frames,
		                    walk.address);
	if (frames->len) {
		stack->user.leaf = g_array_index(frames, uint64_t, 0);
		stack->user.callers = callers_among(frames->data, frames->len);
	}
	return status;
}

static const Interpreter *find_interpreter(Intake *intake, const struct stack_record *record,
                                           const Stack *stack)
{
	g_autoptr(Layout) searched = nullptr;

	/* The search is linear, so in a large space it covers only the stack's own mappings. */
	if (layout_count_mappings(stack->layout) > MAX_RANGES)
		stack_copy_frame_mappings(stack, &searched);
	return interpreters_find(intake->interpreters, searched ?: stack->layout,
	                         record->space.first_stack, stack->was_finished_by_us);
}

static void take_user_frames(Intake *intake, const struct stack_record *record, size_t size,
                             Stack *stack)
{
	Process *process = processes_get(intake->processes, (pid_t)record->key.pid);
	enum walk_status status = record->header.detail;

	stack->layout = processes_layout(intake->processes, process, record->time, &record->space);
	stack->user.leaf = record->user_leaf;
	stack->user.callers = ledger_chain(intake->parts.ledger, record->user_chain);

	struct address_range changed = process_get_changed_range(process);
	bool has_stale_rule =
		record->user_chain && stack_truncate_at_range(stack, changed.start, changed.end);

	if (has_stale_rule)
		status = WALK_UNMAPPED;
	stack->was_finished_by_us = status == WALK_NEEDS_RULE;
	if (stack->was_finished_by_us) {
		status = finish_walk(intake, record, size, process, stack);
	} else if (!record->user_chain || has_stale_rule) {
		/* No rule was looked for in the outermost frame's file, so nothing has opened it.
		 */
		const struct mapping *mapping = layout_find(
			stack->layout, stack_get_frame_address(stack, stack->user.callers.depth));

		if (mapping && mapping->image)
			image_open(mapping->image, process_live_id(process), mapping->start,
			           mapping->end);
	}
	stack->is_truncated = status != WALK_ROOT;
	if (intake->settings->interpreters)
		stack->interpreter = find_interpreter(intake, record, stack);
	if (record->script)
		stack->script = interpreters_script(intake->interpreters, record->script);
	if (stack_has_anonymous_frame(stack)) {
		stack->jit = jit_of(process);
		stack->jit_time = jit_names_depend_on_time(stack->jit) ? record->time : 0;
		/* Such a stack is kept until the next snapshot. An interpreter needs its image. */
		if (!stack->interpreter)
			stack_use_shared_layout(stack, process_get_jit_layout(process));
	}
}

static char *find_region(Intake *intake, const struct stack_record *record)
{
	uint64_t address = record->key.data_address;
	char *region;

	if (address == DATA_IN_HEAP || address == DATA_IN_STACK)
		return g_ref_string_new_intern(address == DATA_IN_HEAP ? "[heap]" : "[stack]");
	if (is_kernel_address(address))
		return g_ref_string_new_intern("[kernel]");
	region = processes_region(intake->processes,
	                          processes_get(intake->processes, (pid_t)record->key.pid),
	                          record->time, address);
	return region ? g_ref_string_acquire(region) : g_ref_string_new_intern(MARKER_UNKNOWN);
}

static void expect_kernel_frames(Intake *intake, const struct frames *frames)
{
	KernelNames *names = intake->parts.kernel_names;

	kernel_names_expect(names, frames->leaf);
	/* A caller is named by its call, which ends before the return address. */
	for (uint32_t i = 0; i < frames->callers.depth; i++)
		kernel_names_expect(names, frames->callers.frames[i] - 1);
}

static void take_stack(Intake *intake, const struct stack_record *record, size_t size)
{
	apply_changes(intake, record->time);

	g_autoptr(GRefString) region =
		record->key.data_address ? find_region(intake, record) : nullptr;
	g_autoptr(GRefString) cgroup =
		intake->cgroups ? cgroups_path(intake->cgroups, record->key.cgroup) : nullptr;
	Stack stack = {
		.key = record->key,
		.key_text = intake->settings->key_parts & KEY_TEXT ? record->text : nullptr,
		.region = region,
		.cgroup = cgroup,
		.kernel = { record->kernel_leaf,
		            ledger_chain(intake->parts.ledger, record->kernel_chain) },
		.kernel_time = MIN(intake->kernel_time, record->time),
	};

	if (record->kernel_leaf)
		expect_kernel_frames(intake, &stack.kernel);
	if (record->user_leaf)
		take_user_frames(intake, record, size, &stack);
	ledger_define_stack(intake->parts.ledger, record->header.id, &stack);
}

static void remove_code(Intake *intake, const struct data_range_record *record)
{
	apply_changes(intake, record->header.id);
	processes_remove_code(intake->processes, (pid_t)record->header.detail, record->header.id,
	                      (struct address_range){ record->start, record->end });
}

static void take_record(const struct record_header *record, size_t size, void *data)
{
	Intake *intake = data;
	Ledger *ledger = intake->parts.ledger;

	switch ((enum record_type)record->type) {
	case RECORD_CHAIN:
		ledger_define_chain(ledger, record->id, callers_among(record + 1, record->detail));
		break;
	case RECORD_STACK:
		if (!ledger_has_stack(ledger, record->id))
			take_stack(intake, (const struct stack_record *)record, size);
		break;
	case RECORD_WAIT:
		ledger_define_wait(ledger, (const struct wait_record *)record);
		break;
	case RECORD_COUNT:
		ledger_count(ledger, record->detail, record->id,
		             &((const struct count_record *)record)->amount);
		break;
	case RECORD_BLOCK:
		memcpy(copy_of(intake, record->lane) + (size_t)record->detail * STACK_BLOCK_SIZE,
		       record + 1, STACK_BLOCK_SIZE);
		break;
	case RECORD_INTERPRETER:
		intake->news.alert_until = clock_now() + INTERPRETER_START;
		break;
	case RECORD_CODE:
	case RECORD_SCRIPT:
		interpreters_define(intake->interpreters, record);
		break;
	case RECORD_MOVED_CODE:
		apply_changes(intake, record->id);
		processes_distrust(intake->processes, (pid_t)record->detail, record->id);
		break;
	case RECORD_DATA_RANGE:
		remove_code(intake, (const struct data_range_record *)record);
		break;
	case RECORD_MODULE:
		apply_changes(intake, record->id);
		note_module(intake, (const struct module_record *)record);
		break;
	case RECORD_TRIGGER:
		intake->news.was_triggered = true;
		break;
	}
}

/* Accounts for the moves of code that no record reports. Call before reading later samples. */
static void check_unreported_moves(Intake *intake)
{
	if (kernel_take_mapping_hook_skips(intake->parts.kernel, &intake->hook_skip_count))
		processes_note_hook_skip(intake->processes, clock_now());
	if (kernel_take_missed_code_move(intake->parts.kernel)) {
		processes_lose_track(intake->processes, clock_now());
		intake->news.losses++;
	}
}

void intake_drain(Intake *intake)
{
	Kernel *kernel = intake->parts.kernel;
	uint64_t now = clock_now(), end;

	/*
	 * In this order, every mapping that a sample before `end` ran in has been fetched, and
	 * every sample from before `now` is read before the changes that followed it are applied.
	 */
	kernel_want_wake(kernel);
	end = kernel_ring_end(kernel);
	sideband_fetch(intake->parts.sideband);
	check_unreported_moves(intake);
	kernel_read_ring(kernel, end, take_record, intake);
	apply_changes(intake, now);
	if (kernel_missed_module(kernel))
		note_gap(intake, intake->drain_time, clock_now());
	kernel_names_settle(intake->parts.kernel_names, now);
	intake->drain_time = now;
}

uint64_t intake_drain_for_naming(Intake *intake)
{
	intake_drain(intake);
	if (!kernel_names_settle(intake->parts.kernel_names, intake->drain_time))
		intake_drain(intake);
	return intake->kernel_time;
}
