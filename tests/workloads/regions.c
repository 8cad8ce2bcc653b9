/*
 * Known answer: each of THREADS threads, spread over the CPUs, makes ROUNDS rounds of getppid
 * calls: two from outside(), and one from each of two nested calls of inside(), which brackets
 * itself with the perf prctl calls. Usage: regions THREADS ROUNDS
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

#define MAX_THREADS 64

static long rounds;

FRAME void outside(void)
{
	getppid();
	NO_TAIL_CALL();
}

FRAME void inside(int depth)
{
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	if (depth)
		inside(depth - 1);
	getppid();
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	NO_TAIL_CALL();
}

static void *work(void *number)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET((long)number % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	for (long round = 0; round < rounds; round++) {
		outside();
		inside(1);
		outside();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
	pthread_t threads[MAX_THREADS];

	if (count < 1 || count > MAX_THREADS)
		return 2;
	rounds = strtol(argv[2], NULL, 10);
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, (void *)i);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
