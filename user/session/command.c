#include "session/command.h"

#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/invoker.h"
#include "base/log.h"

#define PATIENCE_MS 1000

struct Command {
	char **argv;
	char *path;
	Invoker *invoker;
	bool stdout_to_stderr;
	struct rlimit descriptors, locked_memory;

	pid_t pid;
	int channel; /* a byte lets the child go on; it answers with errno if it fails */
	bool has_exited, was_stopped_by_us;
	int wait_status;
};

static bool explain(const char *name, int number, GError **error)
{
	if (number == ENOENT)
		return fail_with(error, ERROR_NOT_FOUND,
		                 "%s: command not found; check its spelling, or give its path",
		                 name);
	return fail_with(error, ERROR_NOT_EXECUTABLE,
	                 "cannot run %s: %s; check that it is a program, and executable", name,
	                 g_strerror(number));
}

Command *command_new(char **argv, bool as_root, bool stdout_to_stderr, GError **error)
{
	char *path = strchr(argv[0], '/') ? g_strdup(argv[0]) : g_find_program_in_path(argv[0]);
	Command *command;

	if (!path || access(path, X_OK) != 0) {
		explain(argv[0], path ? errno : ENOENT, error);
		g_free(path);
		return nullptr;
	}
	command = g_new0(Command, 1);
	command->argv = argv;
	command->path = path;
	command->invoker = as_root ? nullptr : invoker_new();
	command->stdout_to_stderr = stdout_to_stderr;
	command->channel = -1;
	getrlimit(RLIMIT_NOFILE, &command->descriptors);
	getrlimit(RLIMIT_MEMLOCK, &command->locked_memory);
	return command;
}

void command_free(Command *command)
{
	descriptor_close(&command->channel);
	g_clear_pointer(&command->invoker, invoker_free);
	g_free(command->path);
	g_free(command);
}

[[noreturn]] static void run_child(const Command *command, const struct signals *signals,
                                   int channel)
{
	char **environment = command->invoker ? invoker_environment(command->invoker) : environ;
	int number;
	char go;

	if (read(channel, &go, 1) != 1)
		_exit(ERROR_FAILURE);
	if (command->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	setrlimit(RLIMIT_NOFILE, &command->descriptors);
	setrlimit(RLIMIT_MEMLOCK, &command->locked_memory);
	signals_restore(signals);
	/* Like a shell, execvpe() hands a script without a #! line to sh. */
	if (!command->invoker || invoker_become(command->invoker))
		execvpe(command->path, command->argv, environment);
	number = errno;
	send(channel, &number, sizeof(number), MSG_NOSIGNAL);
	_exit(ERROR_NOT_EXECUTABLE);
}

pid_t command_fork(Command *command, const struct signals *signals, GError **error)
{
	int ends[2] = { -1, -1 };

	command->pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
	if (command->pid == 0) {
		close(ends[0]);
		run_child(command, signals, ends[1]);
	}
	command->channel = ends[0];
	descriptor_close(&ends[1]);
	if (command->pid < 0)
		(void)fail(error, "cannot start %s: %s; check 'ulimit -u' and 'ulimit -n'",
		           command->argv[0], g_strerror(errno));
	return command->pid;
}

bool command_exec(Command *command, GError **error)
{
	autoclose int channel = command->channel;
	g_autofree char *description = g_strconcat(command->argv[0], " to start", nullptr);
	int number;

	command->channel = -1;
	send(channel, "", 1, MSG_NOSIGNAL);
	if (!interrupt_wait_for_fd(channel, POLLIN, description) ||
	    read(channel, &number, sizeof(number)) != sizeof(number))
		return true;
	waitpid(command->pid, nullptr, 0);
	command->has_exited = true;
	return explain(command->argv[0], number, error);
}

bool command_has_exited(Command *command)
{
	if (!command->has_exited)
		command->has_exited = waitpid(command->pid, &command->wait_status, WNOHANG) != 0;
	return command->has_exited;
}

void command_stop(Command *command, const struct signal_event *cause)
{
	if (command->pid <= 0 || command_has_exited(command) ||
	    (cause && cause->reached_process_group && getpgid(command->pid) == getpgrp()))
		return;
	command->was_stopped_by_us = !cause;
	kill(command->pid, cause ? cause->number : SIGTERM);
	/* As at a hang-up, since a stopped process handles no signal. */
	if (cause && cause->number == SIGHUP)
		kill(command->pid, SIGCONT);
}

int command_wait(Command *command, const struct signals *signals)
{
	struct signal_event event;
	bool has_explained = false;

	while (!command_has_exited(command)) {
		if (!has_explained &&
		    !poll(&(struct pollfd){ signals->fd, POLLIN }, 1, PATIENCE_MS)) {
			log_info("Waiting for %s (PID %d) to exit; Ctrl-C leaves it running",
			         command->argv[0], command->pid);
			has_explained = true;
		}
		if (signals_next(signals, true, &event) && signal_ends_run(event.number))
			return SIGNAL_STATUS + event.number;
	}
	if (WIFEXITED(command->wait_status))
		return WEXITSTATUS(command->wait_status);
	if (command->was_stopped_by_us && WTERMSIG(command->wait_status) == SIGTERM)
		return 0;
	return SIGNAL_STATUS + WTERMSIG(command->wait_status);
}

int command_resolve_exit_status(int status, GError **error)
{
	if (*error && status != 0) {
		log_error("%s", (*error)->message);
		g_clear_error(error);
	}
	return *error ? ERROR_FAILURE : status;
}
