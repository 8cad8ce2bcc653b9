/*
 * Does what each line of the FIFO says, then prints the line, so that a test knows what has
 * happened when. "a N" and "b N" make N getppid calls from phase_a or phase_b; "c N" makes them
 * from a child that then exits; "l PATH" loads this file built as a library, and "p N" makes the
 * calls from there; "s N" sleeps N ms; "t N" calls getpgid(N). "q" ends it. Usage: obey FIFO
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLER(name)                                                                               \
	__attribute__((noinline)) void name(long count)                                            \
	{                                                                                          \
		while (count--)                                                                    \
			getppid();                                                                 \
		__asm__ volatile("# " #name);                                                      \
	}

#ifdef LIBRARY
CALLER(in_library)
#else
CALLER(phase_a)
CALLER(phase_b)
CALLER(in_child)

__attribute__((noinline)) void nap(long milliseconds)
{
	usleep(milliseconds * 1000);
	__asm__ volatile("");
}

static void run_child(long count)
{
	if (fork() == 0) {
		in_child(count);
		_exit(0);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	FILE *orders = argc == 2 ? fopen(argv[1], "r+e") : NULL;
	void (*from_library)(long) = NULL;
	char line[4096];

	while (orders && fgets(line, sizeof(line), orders) && line[0] != 'q') {
		long number = strtol(line + 1, NULL, 10);

		line[strcspn(line, "\n")] = '\0';
		if (line[0] == 'a')
			phase_a(number);
		else if (line[0] == 'b')
			phase_b(number);
		else if (line[0] == 'c')
			run_child(number);
		else if (line[0] == 'l')
			from_library = dlsym(dlopen(line + 2, RTLD_NOW), "in_library");
		else if (line[0] == 'p' && from_library)
			from_library(number);
		else if (line[0] == 's')
			nap(number);
		else if (line[0] == 't')
			getpgid((pid_t)number);
		printf("done %s\n", line);
		(void)fflush(stdout);
	}
	return !orders;
}
#endif
