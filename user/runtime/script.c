#include "runtime/script.h"

#include "binary/search.h"

ScriptCode *script_code_new(char *name, char *file)
{
	ScriptCode *code = g_atomic_rc_box_new(ScriptCode);

	code->name = name;
	code->file = file;
	code->lines = g_array_new(false, false, sizeof(struct script_line));
	return code;
}

ScriptCode *script_code_ref(ScriptCode *code)
{
	return g_atomic_rc_box_acquire(code);
}

static void clear_code(void *data)
{
	ScriptCode *code = data;

	g_free(code->name);
	g_free(code->file);
	g_array_unref(code->lines);
}

void script_code_unref(ScriptCode *code)
{
	g_atomic_rc_box_release_full(code, clear_code);
}

uint32_t script_code_line(const ScriptCode *code, uint64_t place)
{
	const struct script_line *line =
		search_floor(code->lines->data, code->lines->len, sizeof(*line), place);

	return line ? line->line : 0;
}

Script *script_new(size_t count, size_t max_depth)
{
	Script *script = g_atomic_rc_box_alloc0(sizeof(Script) + count * sizeof(*script->frames));

	script->max_depth = max_depth;
	script->count = count;
	return script;
}

Script *script_ref(Script *script)
{
	return script ? g_atomic_rc_box_acquire(script) : nullptr;
}

static void clear_script(void *data)
{
	Script *script = data;

	for (size_t i = 0; i < script->count; i++)
		g_clear_pointer(&script->frames[i].code, script_code_unref);
}

void script_unref(Script *script)
{
	if (script)
		g_atomic_rc_box_release_full(script, clear_script);
}

/* The innermost loop has no entry in the script while it starts up and while it returns. */
static bool has_bare_loop(const Script *script, const bool *in_loop, size_t count)
{
	size_t loops = 0, entries = 0;

	for (size_t i = 0; i < count; i++)
		loops += in_loop[i];
	for (size_t i = 0; i < script->count; i++)
		entries += !script->frames[i].code;
	return loops == entries + 1 && script->count && !script->frames[script->count - 1].code;
}

/* Adds the frames up to the next entry. Returns whether they stand for a loop frame in full. */
static bool add_run(GArray *woven, const Script *script, size_t *next)
{
	for (size_t first = *next; *next < script->count;) {
		struct woven_frame frame = { &script->frames[(*next)++] };

		if (!frame.interpreted->code)
			return *next > first + 1;
		g_array_append_val(woven, frame);
	}
	return false;
}

GArray *script_weave(const Script *script, const bool *in_loop, size_t count, bool *is_truncated)
{
	GArray *woven =
		g_array_sized_new(false, false, sizeof(struct woven_frame), count + script->count);
	bool skips_loop = !*is_truncated && has_bare_loop(script, in_loop, count);
	size_t next = 0;

	for (size_t i = 0; i < count; i++) {
		if (!in_loop[i] || skips_loop || !add_run(woven, script, &next))
			g_array_append_vals(woven, &(struct woven_frame){ .native = i }, 1);
		skips_loop &= !in_loop[i];
	}
	/* The native frames ended before these loops, but what they run is still known. */
	while (*is_truncated && next < script->count)
		add_run(woven, script, &next);
	*is_truncated |= woven->len > script->max_depth;
	return g_array_set_size(woven, MIN(woven->len, script->max_depth));
}
