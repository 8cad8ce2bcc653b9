/*
 * Known answer: COUNT signals to itself each from by_kill(), by_tgkill() and by_sigqueue(), in a
 * random order. All three system calls are made by the one instruction in syscall().
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "burn.h"

FRAME void by_kill(pid_t pid)
{
	syscall(SYS_kill, pid, SIGURG);
	NO_TAIL_CALL();
}

FRAME void by_tgkill(pid_t pid)
{
	syscall(SYS_tgkill, pid, pid, SIGURG);
	NO_TAIL_CALL();
}

FRAME void by_sigqueue(pid_t pid)
{
	syscall(SYS_rt_sigqueueinfo, pid, SIGURG, &(siginfo_t){ .si_code = SI_QUEUE });
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	static void (*const ways[])(pid_t) = { by_kill, by_tgkill, by_sigqueue };
	unsigned seed = 1;

	for (long round = argc > 1 ? atol(argv[1]) : 0; round > 0; round--) {
		int first = rand_r(&seed) % 3;

		for (int i = 0; i < 3; i++)
			ways[(first + i) % 3](getpid());
	}
	return 0;
}
