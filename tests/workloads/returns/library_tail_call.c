/*
 * main() calls a library's handle() ROUNDS times, which calls inside() by an indirect tail call.
 * Both main() and inside() call getppid. Usage: library_tail_call ROUNDS
 */
#include <stdlib.h>

#include "../burn.h"

void handle(void (*callback)(void));

#ifdef LIBRARY

void handle(void (*callback)(void))
{
	callback();
}

#else

FRAME void inside(void)
{
	getppid();
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	long round = 0;

	for (; argc > 1 && round < atol(argv[1]); round++) {
		handle(inside);
		getppid();
	}
	printf("%ld calls\n", round);
	return 0;
}

#endif
