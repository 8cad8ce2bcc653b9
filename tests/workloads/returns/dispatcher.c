/*
 * One indirect call instruction calls handle() and outside() in turn, ROUNDS times each. handle()
 * ends by longjmp, by a tail call, by an indirect tail call or by returning. The functions
 * call getppid. Usage: dispatcher ROUNDS
 */
#include <setjmp.h>
#include <stdlib.h>

#include "../burn.h"

static jmp_buf recovery;

FRAME void tail_callee(long round)
{
	getppid();
	NO_TAIL_CALL();
}

FRAME void indirect_tail_callee(long round)
{
	getppid();
	NO_TAIL_CALL();
}

FRAME void handle(long round)
{
	static void (*volatile const callee)(long) = indirect_tail_callee;

	getppid();
	if (round % 4 == 0)
		longjmp(recovery, 1);
	if (round % 4 == 1)
		tail_callee(round);
	else if (round % 4 == 2)
		callee(round);
}

FRAME void outside(long round)
{
	getppid();
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	static void (*volatile const handlers[])(long) = { handle, outside };
	static long call_count;

	for (; argc > 1 && call_count < 2 * atol(argv[1]); call_count++) {
		if (!setjmp(recovery))
			handlers[call_count % 2](call_count / 2);
	}
	printf("%ld calls\n", call_count);
	return 0;
}
