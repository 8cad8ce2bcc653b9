/*
 * Writes the lessons that BPF unwinds with. The slow path reads the same ones, so what it needed
 * for one stack is what the kernel knows for the next.
 */
#pragma once

#include "binary/layout.h"
#include "lessons.h"

typedef struct Teacher Teacher;

/* `synchronize` must wait until no reader can still be in what has been unlinked. */
Teacher *teacher_new(struct lessons *lessons, void (*synchronize)(void *data), void *data);
void teacher_free(Teacher *teacher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Teacher, teacher_free)

/* How a process's code is to be unwound. */
struct code {
	const Layout *layout; /* Null if it is not known */
	pid_t pid;            /* through which its files can be opened */
	bool frame_pointers_only;
	uint8_t anonymous_flags; /* rule flags for code that is in no file */
};

/*
 * The rule for an address, which is taught with its neighbours. False if nothing is mapped there.
 */
bool teacher_rule_at(Teacher *teacher, const struct code *code, uint64_t address,
                     struct rule *rule);

/*
 * Loads the code ranges of `generation`. If it has more than MAX_RANGES mappings, loads only the
 * regions of one walk: those of `frames` (uint64_t), and of `last_address`, where the walk ended.
 */
void teacher_teach_space(Teacher *teacher, const struct code *code, uint64_t generation,
                         const GArray *frames, uint64_t last_address);
