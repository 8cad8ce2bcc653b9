/*
 * Calls two functions of one instruction each, ROUNDS times: a return, and on x86-64 an indirect
 * tail call. Usage: thunks ROUNDS
 */
#include <stdlib.h>

#include "../burn.h"

FRAME void do_nothing(void)
{
}

FRAME void call_back(pid_t (*callback)(void))
{
	callback();
}

int main(int argc, char **argv)
{
	long round = 0;

	for (; argc > 1 && round < atol(argv[1]); round++) {
		do_nothing();
		call_back(getppid);
	}
	printf("%ld calls\n", round);
	return 0;
}
