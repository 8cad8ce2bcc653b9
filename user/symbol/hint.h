/* Tallies the samples that ended in code with no name, to tell the user what would name it. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Hint Hint;

Hint *hint_new(void);
void hint_free(Hint *hint);

void hint_add_samples(Hint *hint, uint64_t samples);

/* Of those samples, these had no name. `remedy` must be a string that lives for ever. */
void hint_add_unnamed(Hint *hint, const char *where, const char *remedy, uint64_t samples);

/* A few lines, which the caller frees; null if few samples lack names. */
char *hint_format(const Hint *hint);
