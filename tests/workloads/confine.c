/*
 * Runs a program as user 65534, with just the capabilities of a hexadecimal mask.
 * Usage: confine MASK PROGRAM [ARG...]
 */
#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534

int main(int argc, char **argv)
{
	unsigned long long mask = strtoull(argv[1], NULL, 16);
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[] = { { mask, mask, mask },
		                                 { mask >> 32, mask >> 32, mask >> 32 } };

	if (prctl(PR_SET_KEEPCAPS, 1) || setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY) ||
	    syscall(SYS_capset, &header, sets))
		abort();
	for (int capability = 0; capability < 64; capability++) {
		if (mask >> capability & 1)
			prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
	}
	execvp(argv[2], argv + 2);
	perror(argv[2]);
	return 127;
}
