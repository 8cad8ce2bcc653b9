/*
 * Known answer: stacks of the shapes that unwinders get wrong. tests/e2e/test_stacks.py lists the
 * frames of each.
 * Usage: shapes SHAPE MILLISECONDS [DEPTH]
 */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "burn.h"

#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

static long milliseconds, depth;
static volatile sig_atomic_t handled;

FRAME void hot(void)
{
	burn(milliseconds);
}

FRAME long tiny(long x)
{
	return 1000003 / (x | 1);
}

/* Little but a prologue and an epilogue. */
FRAME long saver(long a, long b, long c, long d)
{
	return ((tiny(a) * b) ^ c) + d * a;
}

FRAME void in_prologue(void)
{
	FOR_MILLISECONDS (milliseconds, 20000)
		USE(saver(step, 2, 3, 4));
}

FRAME void in_plt(void)
{
	FOR_MILLISECONDS (milliseconds, 1000)
		pthread_testcancel();
}

FRAME void in_vdso(void)
{
	struct timespec now;

	FOR_MILLISECONDS (milliseconds, 5000)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FRAME void handler(int number)
{
	hot();
	handled = 1;
}

/* It has no frame of its own, so on arm64 only the link register names its caller. */
FRAME void interrupted(void)
{
	while (!handled)
		;
}

FRAME void in_signal(void)
{
	sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
	          NULL);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 10000 }, NULL);
	interrupted();
	NO_TAIL_CALL();
}

FRAME void in_signal_stack(void)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	in_signal();
	NO_TAIL_CALL();
}

FRAME void in_alloca(void)
{
	USE(alloca(1000 + depth));
	hot();
	NO_TAIL_CALL();
}

FRAME void in_realigned(void)
{
	_Alignas(128) char aligned[128];

	USE(aligned);
	USE(alloca(1000 + depth));
	hot();
	NO_TAIL_CALL();
}

/* Most of its pages are never touched. */
FRAME void in_large_frame(void)
{
	char large[100 * 1024];

	USE(large);
	hot();
	NO_TAIL_CALL();
}

FRAME void in_recursion(void)
{
	if (--depth > 0)
		in_recursion();
	else
		hot();
	NO_TAIL_CALL();
}

FRAME int compare(const void *a, const void *b)
{
	in_alloca();
	return 0;
}

FRAME void in_callback(void)
{
	int pair[2] = { 0 };

	qsort(pair, 2, sizeof(*pair), compare);
}

FRAME void *thread_main(void *unused)
{
	in_large_frame();
	return NULL;
}

FRAME void in_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_main, NULL);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} shapes[] = {
		{ "prologue", in_prologue },
		{ "plt", in_plt },
		{ "vdso", in_vdso },
		{ "signal", in_signal },
		{ "alloca", in_alloca },
		{ "signal_stack", in_signal_stack },
		{ "realigned", in_realigned },
		{ "thread", in_thread },
		{ "large_frame", in_large_frame },
		{ "recursion", in_recursion },
		{ "callback", in_callback },
	};

	milliseconds = atol(argv[2]);
	depth = argc > 3 ? atol(argv[3]) : 0;
	for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++) {
		if (strcmp(argv[1], shapes[i].name) == 0) {
			shapes[i].run();
			return 0;
		}
	}
	return 2;
}
