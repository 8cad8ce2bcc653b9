/* Takes each argument in turn as its thread's name, and spins for 50 ms of CPU time under it. */
#include <sys/prctl.h>
#include <time.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		prctl(PR_SET_NAME, argv[i]);
		for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
			continue;
	}
	return 0;
}
