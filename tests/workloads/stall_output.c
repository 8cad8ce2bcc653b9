/*
 * For LD_PRELOAD into hybtrace: a file system that never finishes creating a file. It prints
 * "stalled" first.
 */
#include <stdio.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int linkat(int old_directory, const char *old_name, int directory, const char *name, int flags)
{
	(void)fputs("stalled\n", stderr);
	for (;;)
		pause();
}
