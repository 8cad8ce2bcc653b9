/* Text to compare with, exactly or as a glob, and the BPF code that does it. */
#pragma once

#include "filter/assembler.h"

typedef struct Pattern Pattern;

/* A glob has *, ?, [a-z], [!a-z] and backslashes, all over bytes. */
Pattern *pattern_new(const char *text, bool is_glob);
void pattern_free(Pattern *pattern);

/* The length of the shortest text that matches. */
size_t pattern_min_length(const Pattern *pattern);

/*
 * Goes to `matched` if the text does, and otherwise falls through. The text is in the `size` bytes
 * (256 at most, and more than pattern_min_length()) at `offset` in the candidate, with its NUL.
 */
void pattern_emit(const Pattern *pattern, Assembler *code, unsigned offset, unsigned size,
                  Label matched);
