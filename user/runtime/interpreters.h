/*
 * All that a recording knows of interpreters: it finds them among a process's files, tells BPF
 * where they are, and turns what BPF sends into scripts. For the thread that owns the images.
 */
#pragma once

#include "binary/layout.h"
#include "lessons.h"
#include "records.h"
#include "runtime/script.h"

typedef struct Interpreters Interpreters;

/* One build of one interpreter, which its image owns. Any thread may read it. */
typedef struct Interpreter Interpreter;

/* Sets *are_present, which BPF reads, once it has taught `lessons` anything. */
Interpreters *interpreters_new(struct lessons *lessons, __u32 *are_present, size_t max_depth);
void interpreters_free(Interpreters *interpreters);

/* For each new code mapping of a file. It opens only those that are named like an interpreter. */
void interpreters_note_mapping(Interpreters *interpreters, pid_t pid,
                               const struct mapping *mapping);

/*
 * The interpreter among a sampled process's open files, or null. This is where one that has been
 * renamed, or linked into another program, is found. `files_are_new` says that the sample may have
 * had files opened.
 */
const Interpreter *interpreters_find(Interpreters *interpreters, const Layout *layout,
                                     uint64_t first_stack, bool files_are_new);

/* Takes in a RECORD_CODE or RECORD_SCRIPT. */
void interpreters_define(Interpreters *interpreters, const struct record_header *record);

/* The script with an id, or null. Valid until the next rotation but one, like the ledger's ids. */
Script *interpreters_script(const Interpreters *interpreters, uint64_t id);
void interpreters_rotate(Interpreters *interpreters);

/* Whether an offset in an image is in the loop that runs the interpreter's frames. */
bool interpreter_is_in_loop(const Interpreter *interpreter, const Image *image, uint64_t offset);
