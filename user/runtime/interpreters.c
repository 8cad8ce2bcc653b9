#include "runtime/interpreters.h"

#include "base/generations.h"
#include "base/log.h"
#include "process/procfs.h"
#include "runtime/python_build.h"
#include "runtime/python_code.h"

#define UNREADABLE_NAME "[python]"

struct Interpreter {
	const Image *image;
	struct python_build build;
	unsigned int layout; /* its place in the lessons */
	char *refusal;       /* why its frames cannot be walked, or null */
};

struct Interpreters {
	struct python_lessons *lessons;
	__u32 *are_present;
	unsigned int layout_count;
	size_t max_depth;
	struct generations codes, scripts;
	ScriptCode *unreadable, *hidden;
	GHashTable *warned; /* paths */
};

/* Attached to the images that have been looked at and hold none. */
static Interpreter no_interpreter;

Interpreters *interpreters_new(struct lessons *lessons, __u32 *are_present, size_t max_depth)
{
	Interpreters *interpreters = g_new(Interpreters, 1);

	*interpreters = (Interpreters){
		.lessons = &lessons->python,
		.are_present = are_present,
		.max_depth = max_depth,
		.codes = generations_new((GDestroyNotify)script_code_unref),
		.scripts = generations_new((GDestroyNotify)script_unref),
		.unreadable = script_code_new(g_strdup(UNREADABLE_NAME), nullptr),
		.hidden = script_code_new(nullptr, nullptr),
		.warned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
	};
	return interpreters;
}

void interpreters_free(Interpreters *interpreters)
{
	generations_clear(&interpreters->codes);
	generations_clear(&interpreters->scripts);
	script_code_unref(interpreters->unreadable);
	script_code_unref(interpreters->hidden);
	g_hash_table_unref(interpreters->warned);
	g_free(interpreters);
}

static void interpreter_free(void *data)
{
	Interpreter *interpreter = data;

	if (interpreter != &no_interpreter) {
		g_free(interpreter->refusal);
		g_free(interpreter);
	}
}

/* Returns false if there is no room for another. */
static bool teach_layout(Interpreters *interpreters, Interpreter *interpreter)
{
	const struct python_layout *layout = &interpreter->build.layout;
	struct python_layout *taught = interpreters->lessons->layouts;
	unsigned int place = 0;

	while (place < interpreters->layout_count &&
	       memcmp(&taught[place], layout, sizeof(*layout)) != 0)
		place++;
	if (place == PYTHON_LAYOUTS)
		return false;
	if (place == interpreters->layout_count)
		taught[interpreters->layout_count++] = *layout;
	interpreter->layout = place;
	return true;
}

static Interpreter *examine(Interpreters *interpreters, Image *image)
{
	g_autoptr(GError) error = nullptr;

	if (!python_is_interpreter(image_file(image), image_path(image)))
		return &no_interpreter;

	Interpreter *interpreter = g_new0(Interpreter, 1);

	interpreter->image = image;
	if (!python_build_read(image_file(image), &interpreter->build, &error))
		interpreter->refusal = g_strdup(error->message);
	else if (!teach_layout(interpreters, interpreter))
		interpreter->refusal = g_strdup("one kind of Python too many");
	return interpreter;
}

/* Null if the image is not open or holds none. */
static const Interpreter *interpreter_in(Interpreters *interpreters, Image *image)
{
	Interpreter *interpreter = image_attached(image, IMAGE_SLOT_INTERPRETER);

	if (!interpreter && image_file(image)) {
		interpreter = examine(interpreters, image);
		image_attach(image, IMAGE_SLOT_INTERPRETER, interpreter, interpreter_free);
	}
	return interpreter == &no_interpreter ? nullptr : interpreter;
}

/* Returns false if this mapping of the image is not the one that holds the loop. */
static bool teach_process(Interpreters *interpreters, const Interpreter *interpreter,
                          const struct mapping *mapping, uint64_t first_stack)
{
	uint64_t loop = interpreter->build.loop[0].start - mapping->offset;
	struct python_process *bucket =
		interpreters->lessons->processes[python_bucket(first_stack)];
	struct python_process process = { first_stack,
		                          mapping->start + loop +
		                                  interpreter->build.runtime_from_loop,
		                          interpreter->layout };

	if (loop >= mapping->end - mapping->start)
		return false;
	if (memcmp(&bucket[0], &process, sizeof(process)) != 0 &&
	    memcmp(&bucket[1], &process, sizeof(process)) != 0) {
		bucket[1] = bucket[0];
		bucket[0] = process;
		WRITE_ONCE(*interpreters->are_present, true);
	}
	return true;
}

void interpreters_note_mapping(Interpreters *interpreters, pid_t pid, const struct mapping *mapping)
{
	struct task_status status;

	if (python_is_named(image_path(mapping->image)))
		image_open(mapping->image, pid, mapping->start, mapping->end);

	const Interpreter *interpreter = interpreter_in(interpreters, mapping->image);

	if (interpreter && !interpreter->refusal && procfs_read_status(pid, &status))
		teach_process(interpreters, interpreter, mapping, status.first_stack);
}

static void warn_once(Interpreters *interpreters, const Interpreter *interpreter)
{
	const char *path = image_path(interpreter->image);

	if (!g_hash_table_contains(interpreters->warned, path)) {
		g_hash_table_add(interpreters->warned, g_strdup(path));
		log_warning("%s is %s, so it gets native frames only; Python frames need a release "
		            "of CPython 3.11 to 3.14 that has the GIL",
		            path, interpreter->refusal);
	}
}

struct interpreter_search {
	Interpreters *interpreters;
	uint64_t first_stack;
	const Interpreter *result;
};

static bool search_mapping(const struct mapping *mapping, void *data)
{
	struct interpreter_search *search = data;
	const Interpreter *interpreter =
		mapping->image ? interpreter_in(search->interpreters, mapping->image) : nullptr;

	if (interpreter && interpreter->refusal)
		warn_once(search->interpreters, interpreter);
	else if (interpreter &&
	         teach_process(search->interpreters, interpreter, mapping, search->first_stack))
		search->result = interpreter;
	return !search->result;
}

const Interpreter *interpreters_find(Interpreters *interpreters, const Layout *layout,
                                     uint64_t first_stack, bool files_are_new)
{
	struct interpreter_search search = { interpreters, first_stack };

	if (files_are_new || *interpreters->are_present)
		layout_visit_range(layout, 0, UINT64_MAX, search_mapping, &search);
	return search.result;
}

static Script *read_script(const Interpreters *interpreters, const struct script_record *record)
{
	Script *script = script_new(record->header.detail, interpreters->max_depth);

	script->count = 0;
	for (const __u64 *word = record->words; word < record->words + record->header.detail;
	     word++) {
		if (*word == SCRIPT_ENTRY) {
			script->count++;
			continue;
		}

		ScriptCode *code = generations_find(&interpreters->codes, *word & SCRIPT_CODE_MASK)
		                           ?: interpreters->unreadable;

		if (code != interpreters->hidden)
			script->frames[script->count++] = (struct script_frame){
				script_code_ref(code),
				script_code_line(code, *word & ~SCRIPT_CODE_MASK)
			};
	}
	return script;
}

void interpreters_define(Interpreters *interpreters, const struct record_header *record)
{
	if (record->type == RECORD_SCRIPT)
		generations_add(&interpreters->scripts, record->id,
		                read_script(interpreters, (const struct script_record *)record));
	else
		generations_add(&interpreters->codes, record->id,
		                python_code_read((const struct python_code_record *)record)
		                        ?: script_code_ref(interpreters->hidden));
}

Script *interpreters_script(const Interpreters *interpreters, uint64_t id)
{
	return generations_find(&interpreters->scripts, id);
}

void interpreters_rotate(Interpreters *interpreters)
{
	generations_rotate(&interpreters->codes);
	generations_rotate(&interpreters->scripts);
}

bool interpreter_is_in_loop(const Interpreter *interpreter, const Image *image, uint64_t offset)
{
	return image == interpreter->image && python_build_is_in_loop(&interpreter->build, offset);
}
