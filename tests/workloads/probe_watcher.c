/*
 * Runs its arguments as steps. Known answer: the number of probed() calls, each of which also makes
 * one getppid call and, if it is enabled, hits the USDT probe watcher:call.
 *
 *   wait       prints "ready N, PID P" for its Nth wait, and waits for SIGUSR1
 *   check      prints "patched" if a probe has changed its code or semaphore, or else "intact"
 *   call       makes 100 calls
 *   fork       runs the remaining steps in a child, waits for it, and then makes 100 calls
 *   thread     runs the remaining steps in a new thread, and ends the current one
 *   nest       starts a thread that starts another; both sleep until the process exits
 *   exec=PATH  runs the remaining steps in PATH, a copy of this program
 *   spawn      forks 50 children in turn: 100 calls in all
 *   churn      the same, and each child forks a grandchild: 150 calls in all
 */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT: the name is the header's */

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL_COUNT 100
#define CHURN_CHILD_COUNT 50
#define EXEC_PREFIX "exec="

extern const char __executable_start[], etext[];
volatile unsigned short watcher_call_semaphore __attribute__((section(".probes")));
static sigset_t resume_signals;

__attribute__((noipa)) int probed(void)
{
	if (watcher_call_semaphore)
		DTRACE_PROBE(watcher, call);
	return getppid() + 1;
}

static void make_calls(int count)
{
	while (count--)
		probed();
}

/* The file is read, as a mapping of it would get the probes too. */
static void check_code(void)
{
	ssize_t size = (intptr_t)etext - (intptr_t)__executable_start;
	int fd = open("/proc/thread-self/exe", O_RDONLY), is_patched;
	char *contents = malloc(size);

	if (!contents || read(fd, contents, size) != size)
		abort();
	is_patched = watcher_call_semaphore || memcmp(contents, __executable_start, size) != 0;
	dprintf(STDOUT_FILENO, "%s\n", is_patched ? "patched" : "intact");
	free(contents);
	close(fd);
}

static void wait_for_signal(void)
{
	static int wait_count;
	int number;

	dprintf(STDOUT_FILENO, "ready %d, PID %d\n", ++wait_count, getpid());
	sigwait(&resume_signals, &number);
}

/* Returns true in the child. The parent waits for it, and then makes `call_count` calls. */
static int fork_and_wait(int call_count)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		return 1;
	if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
		abort();
	make_calls(call_count);
	return 0;
}

static void fork_children(int has_grandchildren)
{
	for (int i = 0; i < CHURN_CHILD_COUNT; i++) {
		if (!fork_and_wait(1))
			continue;
		if (!has_grandchildren || fork_and_wait(1))
			make_calls(1);
		_exit(0);
	}
}

/* Posts the semaphore once the inner thread exists. */
static void *run_nested_threads(void *started)
{
	pthread_t thread;

	if (started) {
		pthread_create(&thread, NULL, run_nested_threads, NULL);
		sem_post(started);
	}
	for (;;)
		pause();
}

static void *run_steps(void *first_step)
{
	pthread_t thread;
	sem_t started;

	for (char **step = first_step; *step; step++) {
		if (strcmp(*step, "wait") == 0) {
			wait_for_signal();
		} else if (strcmp(*step, "check") == 0) {
			check_code();
		} else if (strcmp(*step, "call") == 0) {
			make_calls(CALL_COUNT);
		} else if (strcmp(*step, "spawn") == 0 || strcmp(*step, "churn") == 0) {
			fork_children(strcmp(*step, "churn") == 0);
		} else if (strcmp(*step, "fork") == 0) {
			if (!fork_and_wait(CALL_COUNT))
				break;
		} else if (strcmp(*step, "thread") == 0) {
			pthread_create(&thread, NULL, run_steps, step + 1);
			pthread_exit(NULL);
		} else if (strcmp(*step, "nest") == 0) {
			sem_init(&started, 0, 0);
			pthread_create(&thread, NULL, run_nested_threads, &started);
			sem_wait(&started);
		} else if (strncmp(*step, EXEC_PREFIX, strlen(EXEC_PREFIX)) == 0) {
			execv(*step + strlen(EXEC_PREFIX), step);
			abort();
		} else {
			abort();
		}
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	sigaddset(&resume_signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &resume_signals, NULL);
	run_steps(argv + 1);
}
