/* What workloads share: frames that stay on the stack, and work of a known length. */
#pragma once

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define INLINED static inline __attribute__((always_inline))

INLINED long cpu_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Repeats the statement after it, in batches, for this much of the thread's CPU time. */
#define FOR_MILLISECONDS(milliseconds, batch)                                                      \
	for (long end = cpu_microseconds() + 1000L * (milliseconds); cpu_microseconds() < end;)    \
		for (int step = 0; step < (batch); step++)

INLINED void burn(long milliseconds)
{
	FOR_MILLISECONDS (milliseconds, 100000)
		NO_TAIL_CALL();
}

/* Says "ready", then waits until the test makes a file called "go". */
INLINED void wait_for_test(void)
{
	puts("ready");
	(void)fflush(stdout);
	while (access("go", F_OK) != 0)
		usleep(5000);
}
