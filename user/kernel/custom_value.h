/* Values of a custom filter's own types, from and to text. */
#pragma once

#include <bpf/btf.h>
#include <glib.h>

#define MAX_TYPE_DEPTH 32

struct bpf_map;

/* The type behind any typedefs and qualifiers; void if there is none. */
const struct btf_type *custom_type_resolve(const struct btf *types, unsigned id);

/* Reads a number, a bool, an enum's name, text, or a list of numbers into the type's bytes. */
bool custom_value_parse(const struct btf *types, unsigned id, const char *text, void *bytes,
                        GError **error);

/* Appends a loaded map's entries, a line each and in the order of their keys. */
void custom_map_append(GString *out, const struct btf *types, const struct bpf_map *map);
