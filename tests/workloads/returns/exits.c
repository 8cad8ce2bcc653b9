/*
 * Known answer: on each of 2 threads, calls every exit_*() function with 0 to ROUNDS - 1, and
 * prints "NAME RESULT" for each call of one, nested calls included. Usage: exits ROUNDS
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../burn.h"

#define THREAD_COUNT 2
#define REPORT(function, argument) report_result(#function, function(argument))

static long rounds;
static volatile long zero;

FRAME long report_result(const char *name, long result)
{
	printf("%s %ld\n", name, result);
	return result;
}

/* Also called directly, which must not count as a return of its tail callers. */
FRAME long add_hundred(long number)
{
	getppid();
	return number % 3 + 100;
}

FRAME long add_thousand(long number)
{
	return number % 2 + 1000 + zero;
}

__attribute__((cold)) FRAME long get_rare_value(void)
{
	return 7 + zero;
}

FRAME long exit_tail_call(long number)
{
	return number % 4 ? add_hundred(number) : zero;
}

FRAME long exit_plt(long number)
{
	return number % 4 ? atol(number % 2 ? "11" : "12") : zero;
}

FRAME long exit_indirect(long number)
{
	static long (*volatile handlers[])(long) = { add_hundred, add_thousand };

	return handlers[number % 2](number);
}

FRAME long exit_switch(long number)
{
	switch (number % 8) {
	case 0:
		return zero + 3;
	case 1:
		return zero * 5;
	case 2:
		return zero ^ 9;
	case 3:
		return add_hundred(number);
	case 4:
		return (zero | 6) + zero;
	case 5:
		return get_rare_value();
	case 6:
		return 20 - zero;
	default:
		return 21;
	}
}

/* GCC moves the case that calls a cold function to a part of its own. */
FRAME long exit_cold_part(long number)
{
	long base = add_thousand(number);

	switch (number % 8) {
	case 0:
		return base + zero;
	case 1:
		return base * 2;
	case 2:
		return base ^ 9;
	case 3:
		return base + add_hundred(number);
	case 4:
		return base | 6;
	case 5:
		return base + get_rare_value();
	default:
		return 21;
	}
}

/* NOLINTBEGIN(misc-no-recursion) */
FRAME long exit_recursion(long number)
{
	if (number % 50 == 0)
		return add_hundred(number);
	return REPORT(exit_recursion, number - 1) % 2 + zero;
}

FRAME long exit_mutual(long number);

FRAME long count_down(long number)
{
	return number % 5 ? exit_mutual(number - 1) : zero + 1;
}

/* Each level of the chain is a call that returns 1. */
FRAME long exit_mutual(long number)
{
	if (number % 5)
		report_result("exit_mutual", 1);
	return count_down(number);
}
/* NOLINTEND(misc-no-recursion) */

FRAME void *run_rounds(void *unused)
{
	for (long round = 0; round < rounds; round++) {
		REPORT(exit_tail_call, round);
		REPORT(exit_plt, round);
		REPORT(exit_indirect, round);
		REPORT(exit_switch, round);
		REPORT(exit_cold_part, round);
		REPORT(exit_recursion, round);
		REPORT(exit_mutual, round);
		add_hundred(round);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREAD_COUNT];

	rounds = atol(argv[1]);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_create(&threads[i], NULL, run_rounds, NULL);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], NULL);
}
