/* The COMMAND of a run. It inherits nothing that hybtrace has opened, blocked or raised. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "session/signals.h"

typedef struct Command Command;

/*
 * Finds the program, failing with a shell's status 126 or 127. Call it before raising any limit.
 * Under sudo it will run as the calling user, unless `as_root`. `argv` must outlive the result.
 */
Command *command_new(char **argv, bool as_root, bool stdout_to_stderr, GError **error);

/* Leaves a command that still runs alone. */
void command_free(Command *command);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Command, command_free)

/* Makes the process, which waits to run exec. Returns its PID, or -1. */
pid_t command_fork(Command *command, const struct signals *signals, GError **error);

/* Lets it run exec, and waits until it has or an interrupt abandons the wait. */
bool command_exec(Command *command, GError **error);

/* Ask when SIGCHLD comes. */
bool command_has_exited(Command *command);

/* The run has ended first: passes on the signal that ended it, or with null sends SIGTERM. */
void command_stop(Command *command, const struct signal_event *cause);

/*
 * Waits for it to exit, or for one more signal, and returns its status as a shell would. That is 0
 * if it died of our own SIGTERM.
 */
int command_wait(Command *command, const struct signals *signals);

/*
 * Returns the exit status of a run whose command ended with `status`, where *error may hold an
 * output error. A command's failure takes precedence: the error is then logged and cleared.
 */
int command_resolve_exit_status(int status, GError **error);
