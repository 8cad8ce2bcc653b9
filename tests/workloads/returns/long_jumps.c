/*
 * Known answer: of ROUNDS calls of handle(), every fifth leaves by longjmp. Each calls getppid
 * once, and is followed by a call of outside() from the same frame. Usage: long_jumps ROUNDS
 */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../burn.h"

static jmp_buf recovery;
static int sum, jump_count;

FRAME int handle(int round)
{
	volatile char buffer[200];

	buffer[0] = (char)(round % 5);
	getppid();
	if (buffer[0] == 4)
		longjmp(recovery, 1);
	return buffer[0];
}

FRAME int outside(void)
{
	return getppid() < 0;
}

FRAME void run_round(int round)
{
	if (setjmp(recovery))
		jump_count++;
	else
		sum += handle(round);
	sum += outside();
}

int main(int argc, char **argv)
{
	for (int round = 0; round < atoi(argv[1]); round++)
		run_round(round);
	printf("sum=%d jumps=%d\n", sum, jump_count);
}
