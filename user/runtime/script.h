/* The frames of an interpreter, and how they fit among the native frames of the same stack. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* One function of an interpreted program. It never changes, and any thread may hold a reference. */
typedef struct ScriptCode {
	char *name;    /* as it is shown */
	char *file;    /* may be null */
	GArray *lines; /* of struct script_line, sorted */
} ScriptCode;

/* The line that holds from an instruction on. */
struct script_line {
	uint64_t place;
	uint32_t line; /* 0 if there is none */
};

/* Takes the strings. The caller then fills in the lines. */
ScriptCode *script_code_new(char *name, char *file);
ScriptCode *script_code_ref(ScriptCode *code);
void script_code_unref(ScriptCode *code);

uint32_t script_code_line(const ScriptCode *code, uint64_t place);

/* Without `code`, it marks where native code entered the interpreter. */
struct script_frame {
	ScriptCode *code;
	uint32_t line;
};

/* The interpreted frames of one stack, innermost first. Shared like a ScriptCode. */
typedef struct Script {
	size_t max_depth; /* of the whole stack */
	size_t count;
	struct script_frame frames[]; /* each holds a reference */
} Script;

/* The caller fills it in. */
Script *script_new(size_t count, size_t max_depth);
/* These two take null too. */
Script *script_ref(Script *script);
void script_unref(Script *script);

/* A frame of a whole stack. */
struct woven_frame {
	const struct script_frame *interpreted; /* Null for a native frame */
	size_t native;                          /* its index */
};

/*
 * Puts the script's frames in place of those native frames, innermost first, that `in_loop` marks
 * as the interpreter loop's. Returns an array of struct woven_frame. `is_truncated` says whether
 * the native frames stop short of their root, and is set if the result is cut to the script's
 * depth.
 */
GArray *script_weave(const Script *script, const bool *in_loop, size_t count, bool *is_truncated);
