/*
 * many_libraries COUNT: loads ./0.so to ./(COUNT - 1).so, says "ready" and waits for the file "go".
 * Then it calls each library once, says "done" and waits for the file "exit".
 *
 * With -DLIBRARY it is such a library: its static function function_XXXX calls getppid() and writes
 * to an array of PADDING bytes, a page fault if that is large. A test gives each copy its own XXXX.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "burn.h"

#ifdef LIBRARY

char padding[PADDING] = { 1 };

FRAME static void function_XXXX(void)
{
	padding[PADDING / 2] = (char)getppid();
	NO_TAIL_CALL();
}

void call_library(void);
void call_library(void)
{
	function_XXXX();
	NO_TAIL_CALL();
}

#else

#define MAX_LIBRARIES 10000

int main(int argc, char **argv)
{
	static void (*functions[MAX_LIBRARIES])(void);
	long count = strtol(argv[1], NULL, 10);

	for (long i = 0; i < count; i++) {
		char path[32];

		(void)snprintf(path, sizeof(path), "./%ld.so", i);

		void *library = dlopen(path, RTLD_NOW);

		if (!library)
			return 1;
		functions[i] = (void (*)(void))dlsym(library, "call_library");
	}
	wait_for_test();
	for (long i = 0; i < count; i++)
		functions[i]();
	dprintf(STDOUT_FILENO, "done\n");
	while (access("exit", F_OK) != 0)
		usleep(5000);
	/* The destructors of a library that was overwritten would crash. */
	_exit(0);
}

#endif
