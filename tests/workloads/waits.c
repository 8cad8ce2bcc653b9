/*
 * Known answers for time off the CPU. Times are printed in microseconds.
 * waits naps:      fifty sleeps of 10 ms, among which it is moved between CPUs; prints their total
 * waits forever:   prints "asleep", and sleeps under deep_sleep()
 * waits lengths:   eight sleeps of 30 ms and one of 400 ms; prints the length of the latter
 * waits mix MS:    threads that share a mutex, read a pipe and compute; prints each one's lifetime
 * waits pingpong N: N round trips between two processes on one CPU; prints the ns a switch
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];
static long deadline;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void move_to(long cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

FRAME long nap(long microseconds)
{
	long start = now() - cpu_microseconds();

	usleep(microseconds);
	return now() - cpu_microseconds() - start;
}

/* Moving a sleeper makes it wake on another CPU than the one where it fell asleep. */
static void *shuffle(void *sleeper)
{
	for (long turn = 0;; turn++) {
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(turn % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
		pthread_setaffinity_np(*(pthread_t *)sleeper, sizeof(cpus), &cpus);
		usleep(7000);
	}
	return NULL;
}

FRAME void naps(void)
{
	static pthread_t self, shuffler;
	long total = 0;

	self = pthread_self();
	pthread_create(&shuffler, NULL, shuffle, &self);
	for (int i = 0; i < 50; i++)
		total += nap(10000);
	printf("slept %ld\n", total);
}

FRAME void sleep_briefly(int count)
{
	while (count--)
		nap(30000);
}

FRAME void sleep_once_long(void)
{
	sleep_briefly(1);
	printf("slept %ld\n", nap(400000));
	sleep_briefly(7);
	NO_TAIL_CALL();
}

FRAME void deep_sleep(void)
{
	puts("asleep");
	(void)fflush(stdout);
	pause();
	NO_TAIL_CALL();
}

FRAME void compute(long microseconds)
{
	for (long end = now() + microseconds; now() < end;)
		NO_TAIL_CALL();
}

FRAME void contend(void)
{
	pthread_mutex_lock(&mutex);
	compute(3000);
	pthread_mutex_unlock(&mutex);
	usleep(300);
}

FRAME void produce(void)
{
	compute(2000);
	usleep(5000);
	if (write(ends[1], "", 1) != 1)
		abort();
}

FRAME void consume(void)
{
	char byte;

	if (read(ends[0], &byte, 1) == 1)
		compute(1500);
}

static const struct role {
	const char *name;
	void (*step)(void);
} roles[] = { { "locker", contend },
	      { "locker", contend },
	      { "producer", produce },
	      { "consumer", consume } };

static void *play(void *data)
{
	const struct role *role = data;
	long start = now();

	pthread_setname_np(pthread_self(), role->name);
	while (now() < deadline)
		role->step();
	if (role->step == produce)
		close(ends[1]);
	printf("thread %d lived %ld\n", gettid(), now() - start);
	return NULL;
}

static int mix(long milliseconds)
{
	pthread_t threads[sizeof(roles) / sizeof(*roles)];

	deadline = now() + milliseconds * 1000;
	if (pipe(ends) != 0)
		return 1;
	for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++)
		pthread_create(&threads[i], NULL, play, (void *)&roles[i]);
	for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++)
		pthread_join(threads[i], NULL);
	return 0;
}

FRAME void volley(int from, int to, long count)
{
	char byte;

	while (count-- && read(from, &byte, 1) == 1 && write(to, &byte, 1) == 1)
		NO_TAIL_CALL();
}

static int ping_pong(long count)
{
	int back[2];
	long start;

	move_to(0);
	if (pipe(ends) != 0 || pipe(back) != 0 || write(back[1], "", 1) != 1)
		return 1;
	if (fork() == 0) {
		volley(ends[0], back[1], count);
		_exit(0);
	}
	start = now();
	volley(back[0], ends[1], count);
	printf("ns_per_switch %.1f\n", (double)(now() - start) * 500 / (double)count);
	return 0;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (strcmp(mode, "mix") == 0)
		return mix(number);
	if (strcmp(mode, "pingpong") == 0)
		return ping_pong(number);
	if (strcmp(mode, "naps") == 0)
		naps();
	else if (strcmp(mode, "lengths") == 0)
		sleep_once_long();
	else if (strcmp(mode, "forever") == 0)
		deep_sleep();
	else
		return 2;
	return 0;
}
