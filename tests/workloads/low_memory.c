/*
 * For a guest with one CPU only, since it exhausts memory. Creates threads that cannot run yet,
 * takes free memory down to the low watermark, and then lets each thread block for the first time.
 * A tracer that allocates at those context switches wakes kswapd under the run-queue lock.
 * Link it statically: lazy binding needs a larger stack than the threads have.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define THREAD_COUNT 5000
#define STACK_SIZE 1024
#define PAGE_SIZE 4096L
#define REMAINING_PAGES 100

static char stacks[THREAD_COUNT][STACK_SIZE] __attribute__((aligned(16)));

static int block_forever(void *unused)
{
	for (;;)
		pause();
	return 0;
}

/* The number after the next `label` in `text`. */
static long parse_field(const char *text, const char *label)
{
	return strtol(strstr(text, label) + strlen(label), NULL, 10);
}

/* How many pages all zones can give before kswapd is woken. */
static long count_pages_above_watermark(int zoneinfo)
{
	static char text[32768];
	ssize_t size = pread(zoneinfo, text, sizeof(text) - 1, 0);
	long total = 0;

	if (size < 0)
		abort();
	text[size] = '\0';
	for (const char *zone = text; (zone = strstr(zone, "pages free")); zone++) {
		long surplus = parse_field(zone, "pages free") - parse_field(zone, "low ") -
		               parse_field(strstr(zone, "protection:"), ",");

		total += surplus > 0 ? surplus : 0;
	}
	return total;
}

int main(void)
{
	const int flags = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_FILES;
	const size_t size = 4UL << 30;
	int zoneinfo = open("/proc/zoneinfo", O_RDONLY);
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	/* The threads inherit the priority, so they wait until this one sleeps. */
	if (zoneinfo < 0 || memory == MAP_FAILED ||
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 40 }) != 0)
		return 1;
	madvise(memory, size, MADV_NOHUGEPAGE);
	memset(stacks, 1, sizeof(stacks));
	for (int i = 0; i < THREAD_COUNT; i++) {
		if (clone(block_forever, stacks[i] + STACK_SIZE, flags, NULL) < 0)
			return 1;
	}
	for (long pages; (pages = count_pages_above_watermark(zoneinfo)) > REMAINING_PAGES;) {
		for (long i = pages > 2000 ? pages / 2 : 16; i > 0; i--, memory += PAGE_SIZE)
			*memory = 1;
	}
	usleep(500000);
	dprintf(STDOUT_FILENO, "survived\n");
	_exit(0);
}
