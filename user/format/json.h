/* JSON that is too large to build in memory: Jansson writes the text, and numbers are streamed. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* Writes the value and releases it. No '<' is written as such, so it is safe inside a page. */
void json_write_new(json_t *value, FILE *out);

/* Writes a number of an array, after a comma unless it is the first. */
void json_write_element(bool is_first, int64_t number, FILE *out);
