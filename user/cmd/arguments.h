/* Reading a command's arguments. */
#pragma once

#include <glib.h>

/*
 * A context for `hybtrace NAME`, whose main group has -q and -v; add the command's options to it.
 * `operands` is what the usage line shows after the options.
 */
GOptionContext *arguments_context(const char *name, const char *operands, const char *summary);

/*
 * Parses argv, taking perf's `-F99` for `-F 99`, and sets *operands to what is left, which the
 * caller frees. If the operands are a program to run, options end at the first of them.
 */
bool arguments_parse(GOptionContext *context, char **argv, bool operands_are_program,
                     char ***operands, GError **error);
