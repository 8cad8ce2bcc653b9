/*
 * Walks CPython's frames. A code object is known by a hash of its names, not by its address, and is
 * described the first time that it is met. So one that is freed and replaced is never mistaken, and
 * user space reads nothing from the process, which may be gone by then.
 */
#pragma once

#include "count.h"
#include "task.h"

#define MAX_THREAD_STEPS 2048

/* These are the same in every supported version. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16
#define BYTES_HEADER 32
#define STRING_STATE 32
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_IS_COMPACT (1 << 5)
#define STRING_IS_ASCII (1 << 6)
#define FIRST_ENTRY_OWNER 3
#define REFERENCE_TAG_BITS 3ULL

/* Enough for most strings, header and all, so that one read does. */
#define FIRST_TEXT_READ 160

/* `sleeper` is the thread to read from, or null for the current one. A failure leaves zeros. */
SHARED_INLINE bool python_read(void *to, __u64 size, __u64 from, struct task_struct *sleeper)
{
	return !(sleeper ? bpf_copy_from_user_task(to, size, (void *)from, sleeper, 0)
	                 : bpf_probe_read_user(to, size, (void *)from));
}

/* A field of the struct that was read last. */
SHARED_INLINE __u64 python_field(const struct python_walk *walk, __u8 offset)
{
	return walk->object[offset / 8];
}

SHARED_INLINE __u64 python_word_at(struct python_walk *walk, __u64 address,
                                   struct task_struct *sleeper)
{
	python_read(walk->object, 8, address, sleeper);
	return walk->object[0];
}

/* Sets walk->frame if the thread state is the sampled thread's. Returns the next thread state. */
SHARED_INLINE __u64 python_try_thread(struct python_walk *walk, __u64 thread,
                                      struct task_struct *sleeper)
{
	const struct python_layout *layout = &walk->layout;

	python_read(walk->object, PYTHON_THREAD_BYTES, thread, sleeper);

	__u64 next = python_field(walk, layout->thread_next);

	if (python_field(walk, layout->thread_id) == walk->tid) {
		walk->frame = python_field(walk, layout->thread_frame);
		if (layout->has_cframe)
			walk->frame =
				python_word_at(walk, walk->frame + layout->cframe_frame, sleeper);
	}
	return next;
}

/* Tries the remembered thread state, then those of each interpreter. The GIL plays no part. */
SHARED_INLINE long python_thread_step(struct python_walk *walk, struct task_struct *sleeper)
{
	const struct python_layout *layout = &walk->layout;

	if (!walk->thread) {
		__u64 interpreter = python_word_at(walk, walk->interpreter, sleeper);

		if (!interpreter)
			return 1;
		walk->interpreter = interpreter + layout->interpreter_next;
		walk->thread =
			python_word_at(walk, interpreter + layout->interpreter_threads, sleeper);
	}

	__u64 next = python_try_thread(walk, walk->thread, sleeper);

	if (walk->frame)
		return 1;
	walk->thread = walk->is_remembered ? 0 : next;
	walk->is_remembered = false;
	return 0;
}

struct text_hash {
	struct python_text *text;
};

static long hash_text_word(__u32 index, struct text_hash *context)
{
	struct python_text *text = context->text;
	__u64 at = (text->start & 127) + index % (PYTHON_TEXT_SIZE / 8) * 8;

	text->hash = hash_mix(text->hash + 1, *words_at(text->bytes + at));
	return 0;
}

/* From the header in text->bytes, works out where the content is. Returns its length in bytes. */
VERIFIED_ONCE long python_text_measure(struct python_walk *walk, struct python_text *text,
                                       bool is_string)
{
	if (!walk || !text)
		return -1;

	const __u64 *header = words_at(text->bytes);
	__u64 state = header[STRING_STATE / 8];

	text->start = BYTES_HEADER;
	text->width = 1;
	if (is_string) {
		if (!(state & STRING_IS_COMPACT))
			return -1;
		text->start = state & STRING_IS_ASCII ? walk->layout.ascii_size
		                                      : walk->layout.compact_size;
		text->width = STRING_WIDTH(state);
	}
	return (__u32)(header[OBJECT_LENGTH / 8] * text->width);
}

VERIFIED_ONCE long python_text_hash(struct python_text *text)
{
	struct text_hash context = { text };

	if (!text)
		return 0;
	*words_at(text->bytes + (text->start & 127) + at_most(text->size, PYTHON_TEXT_SIZE)) = 0;
	text->hash = text->size * text->width;
	bpf_loop((text->size + 7) / 8, hash_text_word, &context, 0);
	return 0;
}

/* Returns the length of the whole content in bytes, or a negative number. */
SHARED_INLINE long python_read_text(struct python_walk *walk, struct python_text *text,
                                    __u64 object, bool is_string, struct task_struct *sleeper)
{
	/* The page after the object may not be there. */
	bool has_all = python_read(text->bytes, FIRST_TEXT_READ, object, sleeper);

	if (!has_all && !python_read(text->bytes, STRING_STATE + 8, object, sleeper))
		return -1;

	long length = python_text_measure(walk, text, is_string);
	__u64 start = text->start & 127, size = at_most((__u64)length, PYTHON_TEXT_SIZE);

	text->size = size;
	if (length < 0 ||
	    ((!has_all || start + size > FIRST_TEXT_READ) &&
	     !python_read(text->bytes + start, size, object + start + length - size, sleeper)))
		return -1;
	python_text_hash(text);
	return length;
}

/* Describes the code object that was read last, unless that has been done. Returns its id, or 0. */
SHARED_INLINE __u64 python_identify(struct lane *lane, struct task_struct *sleeper)
{
	struct python_walk *walk = &lane->python;
	struct python_code_record *record = &walk->record;
	const struct python_layout *layout = &walk->layout;
	__u64 file = python_field(walk, layout->code_file), id, size = 0;

	if (file != walk->file) {
		walk->file = 0;
		if (python_read_text(walk, &record->file, file, true, sleeper) < 0)
			return 0;
		walk->file = file;
	}
	if (python_read_text(walk, &record->name, python_field(walk, layout->code_name), true,
	                     sleeper) < 0)
		return 0;
	id = hash_mix(hash_mix(lane_salt(lane), record->file.hash) + 1, record->name.hash);
	if (settings.interpreted_lines) {
		long length = python_read_text(
			walk, &walk->lines, python_field(walk, layout->code_lines), false, sleeper);

		record->first_line = (__u32)(python_field(walk, layout->code_first_line) >>
		                             layout->code_first_line % 8 * 8);
		size = length < 0 ? 0 : length;
		id = hash_mix(hash_mix(id, record->first_line << 32 | size),
		              size ? walk->lines.hash : 0);
	}
	id &= SCRIPT_CODE_MASK;
	if (id_is_known(id))
		return id;
	size = at_most(size, PYTHON_LINES_SIZE);
	python_read(record->lines, size, python_field(walk, layout->code_lines) + BYTES_HEADER,
	            sleeper);
	record->header = lane_header(lane, RECORD_CODE, id, size);
	walk->has_failed |= !send_definition(
		&record->header, offsetof(struct python_code_record, lines) + size, false);
	return id;
}

SHARED_INLINE void script_add(struct lane *lane, __u64 word)
{
	struct record_header *script = &lane->script.header;

	lane->script.words[script->detail++ % MAX_SCRIPT_WORDS] = word;
	script->id = hash_mix(script->id + 1, word);
}

/* Not by its type's address, which moves when a program that embeds Python refers to the type. */
SHARED_INLINE bool python_is_code(struct python_walk *walk, struct task_struct *sleeper)
{
	__u64 type = python_field(walk, OBJECT_TYPE);

	if (!type || type != walk->code_type)
		python_read(&walk->type_size, 8, type + PYTHON_TYPE_BASIC_SIZE, sleeper);
	walk->code_type = type;
	return walk->type_size == walk->layout.code_instructions;
}

/* Adds walk->frame to the lane's script and moves to its caller. */
SHARED_INLINE long python_frame_step(struct lane *lane, struct task_struct *sleeper)
{
	struct python_walk *walk = &lane->python;
	const struct python_layout *layout = &walk->layout;

	if (!walk->frame || lane->script.header.detail + 2 > MAX_SCRIPT_WORDS ||
	    !python_read(walk->object, PYTHON_FRAME_BYTES, walk->frame, sleeper))
		return 1;

	__u64 code = python_field(walk, layout->frame_code) & ~REFERENCE_TAG_BITS;
	__u64 place =
		(python_field(walk, layout->frame_instruction) - code - layout->code_instructions) /
		2;
	__u8 entry = ((const __u8 *)walk->object)[layout->frame_entry];

	walk->frame = python_field(walk, layout->frame_previous);
	if (layout->has_entry_frames && entry >= FIRST_ENTRY_OWNER) {
		script_add(lane, SCRIPT_ENTRY);
		return 0;
	}
	/*
	 * Recursion repeats a code object. Within one sample, an address cannot change its meaning.
	 */
	if (code != walk->code) {
		walk->code = code;
		python_read(walk->object, PYTHON_CODE_BYTES, code, sleeper);
		if (python_is_code(walk, sleeper))
			walk->code_id = python_identify(lane, sleeper);
		else if (lane->script.header.detail)
			return 1;
		else /* The innermost frame is being set up or torn down. */
			walk->code_id = 0;
	}
	script_add(lane,
	           walk->code_id | (settings.interpreted_lines ? at_most(place, SCRIPT_NO_PLACE)
	                                                       : SCRIPT_NO_PLACE));
	if (!layout->has_entry_frames && entry)
		script_add(lane, SCRIPT_ENTRY);
	return 0;
}

SHARED_INLINE bool interpreters_are_present(void)
{
	return settings.interpreters && control.has_interpreters;
}

struct python_source {
	struct lane *lane;
	struct task_struct *task;
};

static long current_thread_step(__u32 index, struct python_source *source)
{
	return python_thread_step(&source->lane->python, nullptr);
}

static long current_frame_step(__u32 index, struct python_source *source)
{
	return python_frame_step(source->lane, nullptr);
}

static long sleeper_thread_step(__u32 index, struct python_source *source)
{
	struct task_struct *task = source->task;

	__builtin_assume(task);
	return python_thread_step(&source->lane->python, task);
}

static long sleeper_frame_step(__u32 index, struct python_source *source)
{
	struct task_struct *task = source->task;

	__builtin_assume(task);
	return python_frame_step(source->lane, task);
}

/* Returns whether user space has said that the lane's process runs Python. */
VERIFIED_ONCE long python_start(struct lane *lane)
{
	const struct lessons *lessons = taught_at(0);

	if (!lane || !lessons)
		return false;

	__u64 first_stack = lane->stack.space.first_stack;
	const struct python_process *process =
		lessons->python.processes[python_bucket(first_stack)];
	struct python_walk *walk = &lane->python;

	if (process->first_stack != first_stack)
		process++;
	if (process->first_stack != first_stack)
		return false;
	walk->layout = lessons->python.layouts[process->layout];
	walk->interpreter = process->runtime + walk->layout.runtime_interpreters;
	walk->frame = walk->code_type = walk->code = walk->code_id = walk->file = 0;
	walk->has_failed = false;
	lane->script.header = lane_header(lane, RECORD_SCRIPT, lane_salt(lane), 0);
	return true;
}

/* Returns false if the ring is full. */
VERIFIED_ONCE long python_finish(struct lane *lane)
{
	if (!lane || lane->python.has_failed)
		return false;

	struct record_header *script = &lane->script.header;
	__u64 words = script->detail;

	lane->stack.script = script->id |= 1;
	OPAQUE(words);
	return id_is_known(script->id) ||
	       (words <= MAX_SCRIPT_WORDS &&
	        send_definition(script, sizeof(*script) + words * 8, false));
}

/* Sets lane->stack.script if the thread is running Python. Returns false if the ring is full. */
SHARED_INLINE bool python_capture_of(struct lane *lane, struct task_struct *task, bool is_current)
{
	struct python_source source = { lane, task };
	struct python_walk *walk = &lane->python;

	if (!python_start(lane))
		return true;

	__u64 *remembered = &walk->threads[(__u32)task->pid % PYTHON_CACHED_THREADS];

	walk->tid = task_own_tid(task);
	walk->thread = *remembered;
	walk->is_remembered = walk->thread != 0;
	bpf_loop(MAX_THREAD_STEPS, is_current ? current_thread_step : sleeper_thread_step, &source,
	         0);
	if (!walk->frame)
		return true;
	*remembered = walk->thread;
	bpf_loop(MAX_SCRIPT_WORDS, is_current ? current_frame_step : sleeper_frame_step, &source,
	         0);
	return python_finish(lane);
}

VERIFIED_ONCE long python_capture(struct lane *lane)
{
	return lane && python_capture_of(lane, bpf_get_current_task_btf(), true);
}

/* Mapping records wake nobody, yet the first event in a new Python may be the only one. */
SEC("raw_tp/sched_process_exec")
int notice_python(void *context)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct record_header record = { RECORD_INTERPRETER };
	char name[8] = "";

	bpf_probe_read_kernel_str(name, sizeof("python"),
	                          task->mm->exe_file->f_path.dentry->d_name.name);
	if (bpf_strncmp(name, sizeof("python"), "python") == 0)
		ring_send(&record, sizeof(record), true);
	return 0;
}
