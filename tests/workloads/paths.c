/*
 * Known answer: in each of THREADS threads, one getppid call at the end of each of COUNT call
 * paths. A path spells its number in binary with zero() and one(), lowest bit first.
 * Usage: paths COUNT [THREADS [PAUSE]], which sleeps PAUSE microseconds every 1,000 paths,
 * or paths COUNT again, which takes them all at each SIGUSR1
 */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "burn.h"

static long count, pause_microseconds;
static pthread_barrier_t all_started;

void zero(long rest);
void one(long rest);

INLINED void spell(long rest)
{
	if (rest == 0)
		getppid();
	else if (rest % 2)
		one(rest / 2);
	else
		zero(rest / 2);
	NO_TAIL_CALL();
}

FRAME void zero(long rest)
{
	spell(rest);
}

FRAME void one(long rest)
{
	spell(rest);
}

FRAME void *take_paths(void *unused)
{
	pthread_barrier_wait(&all_started);
	for (long number = 1; number <= count; number++) {
		spell(number);
		if (pause_microseconds && number % 1000 == 0)
			usleep(pause_microseconds);
	}
	return NULL;
}

static void take_paths_on_demand(void)
{
	sigset_t demand;

	sigemptyset(&demand);
	sigaddset(&demand, SIGUSR1);
	sigprocmask(SIG_BLOCK, &demand, NULL);
	setlinebuf(stdout);
	puts("ready");
	for (int round = 0; sigwaitinfo(&demand, NULL) > 0; round++) {
		take_paths(NULL);
		printf("round %d\n", round);
	}
}

int main(int argc, char **argv)
{
	bool again = argc > 2 && strcmp(argv[2], "again") == 0;
	int others = argc > 2 && !again ? atoi(argv[2]) - 1 : 0;
	pthread_t *threads = calloc(others + 1, sizeof(*threads));

	count = atol(argv[1]);
	pause_microseconds = argc > 3 ? atol(argv[3]) : 0;
	pthread_barrier_init(&all_started, NULL, others + 1);
	for (int i = 0; i < others; i++) {
		if (pthread_create(&threads[i], NULL, take_paths, NULL) != 0)
			abort();
	}
	if (again)
		take_paths_on_demand();
	take_paths(NULL);
	for (int i = 0; i < others; i++)
		pthread_join(threads[i], NULL);
	free(threads);
	return 0;
}
