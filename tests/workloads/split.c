/*
 * Known answer: DEPTH frames of descend(), then half, third and fifth burn
 * 50%, 30% and 20% of the time in spin(). Prints its own elapsed seconds.
 * Usage: split [MILLIONS_OF_STEPS [DEPTH]]
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

FRAME void spin(long steps)
{
	unsigned long x = 1;

	for (long i = 0; i < steps; i++) {
		x = x * 6364136223846793005UL + 1;
		__asm__ volatile("" : "+r"(x));
	}
}

FRAME void half(long unit)
{
	spin(5 * unit);
	NO_TAIL_CALL();
}
FRAME void third(long unit)
{
	spin(3 * unit);
	NO_TAIL_CALL();
}
FRAME void fifth(long unit)
{
	spin(2 * unit);
	NO_TAIL_CALL();
}

FRAME void descend(int depth, long millions)
{
	volatile char locals[32];

	locals[0] = (char)depth;
	if (depth > 1) {
		descend(depth - 1, millions);
	} else {
		/* Uneven rounds, so that no sampling rate beats against them. */
		for (long m = 0; m < millions; m++) {
			long unit = 50000 + m * 7919 % 100000;

			half(unit);
			third(unit);
			fifth(unit);
		}
	}
	locals[1] = locals[0];
}

int main(int argc, char **argv)
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	descend(argc > 2 ? atoi(argv[2]) : 32, argc > 1 ? atol(argv[1]) : 1000);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("elapsed %.6f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9);
	return 0;
}
