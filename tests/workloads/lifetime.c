/*
 * Known answer: processes and code that come and go. Built with -DWORK=NAME, the time is spent in
 * a function of that name, at the same address whatever the name. It is also its own plugin.
 * Usage: lifetime HOW MILLISECONDS [ARGUMENT...]
 */
#include <dlfcn.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "burn.h"

#ifndef WORK
#define WORK work
#endif

static long milliseconds;

FRAME void WORK(long duration)
{
	burn(duration);
}

void (*const plugin_work)(long) = WORK;

static void *work_when_told(void *unused)
{
	wait_for_test();
	WORK(milliseconds);
	return NULL;
}

/* Runs a program with a given PID, or any if that is 0. */
static pid_t run_as(pid_t pid, char *program, char *duration)
{
	struct clone_args how = { .exit_signal = SIGCHLD,
		                  .set_tid = pid ? (uintptr_t)&pid : 0,
		                  .set_tid_size = pid ? 1 : 0 };
	pid_t child = (pid_t)syscall(SYS_clone3, &how, sizeof(how));

	if (child == 0)
		execl(program, program, "work", duration, NULL);
	if (child <= 0 || waitpid(child, NULL, 0) != child)
		abort();
	return child;
}

static void *open_plugin(const char *path, void (**function)(long))
{
	void *plugin = dlopen(path, RTLD_NOW);

	if (!plugin)
		abort();
	*function = *(void (**)(long))dlsym(plugin, "plugin_work");
	printf("plugin at %p\n", (void *)*function);
	return plugin;
}

FRAME void visit_a(const char *path)
{
	void (*function)(long);
	void *plugin = open_plugin(path, &function);

	function(milliseconds);
	dlclose(plugin);
}

FRAME void visit_b(const char *path)
{
	void (*function)(long);
	void *plugin = open_plugin(path, &function);

	function(2 * milliseconds);
	dlclose(plugin);
}

static void *map_code(void *unused)
{
	for (int i = 0; i < 100; i++)
		munmap(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
	return NULL;
}

/* Overflows the rings of a stopped tracer, and only then maps the plugin. */
static void storm(const char *path)
{
	void (*function)(long);
	pthread_t thread;

	wait_for_test();
	for (int i = 0; i < 2000; i++) {
		pthread_create(&thread, NULL, map_code, NULL);
		pthread_join(thread, NULL);
	}
	open_plugin(path, &function);
	unlink("go");
	puts("calm");
	wait_for_test();
	function(milliseconds);
}

/* Starts short processes, at most `rate` a second. */
static void spawn(char *program, char *duration, long count, long rate)
{
	struct timespec next;

	clock_gettime(CLOCK_MONOTONIC, &next);
	for (long i = 0; i < count; i++) {
		run_as(0, program, duration);
		next.tv_nsec += 1000000000 / rate;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
}

/* Giving back this much memory keeps an exec or an exit busy for a while. */
static void fill_memory(void)
{
	size_t size = (size_t)milliseconds << 20;
	char *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, size, MADV_NOHUGEPAGE);
	madvise(memory, size, MADV_POPULATE_WRITE);
}

int main(int argc, char **argv)
{
	const char *how = argv[1];
	pthread_t thread;

	milliseconds = atol(argv[2]);
	if (strcmp(how, "work") == 0) {
		WORK(milliseconds);
		getppid();
	} else if (strcmp(how, "later") == 0) {
		work_when_told(NULL);
	} else if (strcmp(how, "exec") == 0) {
		WORK(milliseconds);
		execl(argv[3], argv[3], "work", argv[2], NULL);
	} else if (strcmp(how, "reuse") == 0) {
		run_as(run_as(0, argv[3], argv[2]), argv[4], argv[2]);
	} else if (strcmp(how, "orphan") == 0) {
		if (fork() == 0)
			work_when_told(NULL);
	} else if (strcmp(how, "leaderless") == 0) {
		pthread_create(&thread, NULL, work_when_told, NULL);
		pthread_exit(NULL);
	} else if (strcmp(how, "plugins") == 0) {
		for (int round = 0; round < 20; round++) {
			visit_a(argv[3]);
			visit_b(argv[4]);
		}
	} else if (strcmp(how, "storm") == 0) {
		storm(argv[3]);
	} else if (strcmp(how, "spawn") == 0) {
		spawn(argv[0], argv[2], atol(argv[3]), atol(argv[4]));
	} else if (strcmp(how, "fill") == 0) {
		fill_memory();
		if (argc > 3)
			execv(argv[3], argv + 3);
	} else {
		return 2;
	}
	return 0;
}
