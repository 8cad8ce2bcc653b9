/* The commands. Each takes its own name as argv[0], and returns an exit status or sets *error. */
#pragma once

#include <glib.h>

int command_check(int argc, char **argv, GError **error);
int command_list(int argc, char **argv, GError **error);
int command_record(int argc, char **argv, GError **error);
int command_stat(int argc, char **argv, GError **error);
int command_top(int argc, char **argv, GError **error);
int command_report(int argc, char **argv, GError **error);
int command_diff(int argc, char **argv, GError **error);
