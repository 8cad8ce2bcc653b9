/*
 * For LD_PRELOAD into hybtrace: before the first flight ring is resumed, says "stalled" and waits
 * for the file `go` to exist, so that a test can act while all the rings are paused.
 */
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	unsigned long argument;

	va_start(arguments, request);
	argument = va_arg(arguments, unsigned long);
	va_end(arguments);
	if (request == PERF_EVENT_IOC_PAUSE_OUTPUT && !argument && access("go", F_OK) != 0) {
		(void)fputs("stalled\n", stderr);
		while (access("go", F_OK) != 0)
			usleep(1000);
	}
	return (int)syscall(SYS_ioctl, fd, request, argument);
}
