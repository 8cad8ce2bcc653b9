/*
 * Known answer: main resumes one of two coroutines ROUNDS times, the second one every fourth time.
 * Each yields inside handle(), which calls getppid before and after. main calls outside() between
 * the rounds, and each coroutine between its calls of handle(). Usage: coroutines ROUNDS
 */
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#include "../burn.h"

#define STACK_SIZE 65536

static ucontext_t scheduler, coroutines[2];
static char stacks[2][STACK_SIZE];
static int return_counts[2];

FRAME int outside(void)
{
	return getppid() < 0;
}

FRAME int handle(int index)
{
	getppid();
	swapcontext(&coroutines[index], &scheduler);
	getppid();
	return index;
}

FRAME void run_first(void)
{
	for (;;) {
		return_counts[0] += handle(0) == 0;
		outside();
	}
}

FRAME void run_second(void)
{
	for (;;) {
		return_counts[1] += handle(1) == 1;
		outside();
	}
}

int main(int argc, char **argv)
{
	for (int i = 0; i < 2; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_SIZE };
		makecontext(&coroutines[i], i ? run_second : run_first, 0);
	}
	for (int round = 0; round < atoi(argv[1]); round++) {
		swapcontext(&scheduler, &coroutines[round % 4 == 0]);
		outside();
	}
	printf("first=%d second=%d\n", return_counts[0], return_counts[1]);
}
