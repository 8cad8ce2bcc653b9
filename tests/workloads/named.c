/*
 * named MILLISECONDS [wait]: spends that much CPU time in the function HOT, under main.
 * With "wait" it first prints a line and reads one. -DPADDING=N makes the file N bytes larger.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef HOT
#define HOT hot
#endif
#ifndef PADDING
#define PADDING 1
#endif
#ifndef PLACEMENT
#define PLACEMENT
#endif

char padding[PADDING] = { 1 };
static volatile unsigned int sink;

/* Exported, and just before HOT, so that a careless reader gives HOT's samples to them. */
int sized_neighbour(void);
int sized_neighbour(void)
{
	return padding[0];
}

#ifdef UNSIZED
__asm__(".text\n.globl unsized_neighbour\n.type unsized_neighbour, @function\n"
        "unsized_neighbour: nop\n");
#endif

PLACEMENT __attribute__((noinline)) static void HOT(void)
{
	for (int i = 0; i < 200000; i++)
		sink = sink * 3 + 1;
}

int main(int argc, char **argv)
{
	if (argc > 2 && (puts("ready") < 0 || fflush(stdout) || getchar() == EOF))
		return 1;

	clock_t end = clock() + strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		HOT();
	return 0;
}
