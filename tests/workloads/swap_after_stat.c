/*
 * A library to preload that loses a race on purpose: once stat() or fstat() has reported a FIFO,
 * the file "replacement" is renamed to "answers".
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static int swap_if_fifo(int result, const struct stat *status)
{
	struct stat answers;

	if (result == 0 && S_ISFIFO(status->st_mode) &&
	    fstatat(AT_FDCWD, "answers", &answers, 0) == 0 && answers.st_ino == status->st_ino)
		(void)rename("replacement", "answers");
	return result;
}

int stat(const char *file, struct stat *buf)
{
	return swap_if_fifo(fstatat(AT_FDCWD, file, buf, 0), buf);
}

int fstat(int fd, struct stat *buf)
{
	return swap_if_fifo(fstatat(fd, "", buf, AT_EMPTY_PATH), buf);
}
