/*
 * Known answer: exactly COUNT getppid calls from caller_a and COUNT / 4 from
 * caller_b. Prints its own nanoseconds per call.
 * Usage: storm [COUNT [SECONDS_TO_WAIT_FIRST]]
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, no_icf))

FRAME void caller_a(long count)
{
	while (count--)
		getppid();
}
FRAME void caller_b(long count)
{
	while (count--)
		getppid();
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 1000000;
	struct timespec start, end;

	if (argc > 2)
		sleep(atoi(argv[2]));
	clock_gettime(CLOCK_MONOTONIC, &start);
	caller_a(count);
	caller_b(count / 4);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("ns_per_call %.1f\n",
	       ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) /
	               (1.25 * count));
	return 0;
}
