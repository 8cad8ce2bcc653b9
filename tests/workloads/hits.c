/*
 * Known answer: each kind of event a set number of times, COUNT under often() and COUNT / 4 under
 * seldom(). Call n, from 0, has the arguments (n % 4, "even" or "odd") and returns -(n % 2).
 * Usage: hits calls|stores|faults|refaults|sleeps|writes|opens|mallocs COUNT
 */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT: the name is the header's */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define WATCHED ((volatile long *)0x70000000)

volatile unsigned short hits_call_semaphore __attribute__((section(".probes")));
int hits_global = -7;
static long page_size;
static int sink;

FRAME int probed(long number, const char *parity)
{
	/* Two sites, whose arguments are in different places. */
	if (hits_call_semaphore && number % 2)
		DTRACE_PROBE3(hits, call, number, parity, hits_global);
	else if (hits_call_semaphore)
		DTRACE_PROBE3(hits, call, number, parity, 5);
	return (int)-(number % 2);
}

static void call(long n)
{
	char parity[8];

	strcpy(parity, n % 2 ? "odd" : "even");
	probed(n % 4, parity);
}

static void store(long n)
{
	*WATCHED = n;
}

static void fault(long n)
{
	volatile char *page =
		mmap(NULL, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	*page = 1;
	munmap((void *)page, page_size);
}

static void refault(long n)
{
	madvise((void *)WATCHED, page_size, MADV_DONTNEED);
	(void)*WATCHED;
}

static void nap(long n)
{
	usleep(1000);
}

static void write_some(long n)
{
	if (write(n % 4 == 3 ? -1 : sink, "abc", n % 4 + 1) > 3)
		abort();
}

static void open_missing(long n)
{
	char path[32];

	(void)snprintf(path, sizeof(path), "/missing/%s.txt", n % 2 ? "odd" : "even");
	if (open(path, O_RDONLY | (n % 4 ? 0 : O_CLOEXEC)) >= 0)
		abort();
}

static void allocate(long n)
{
	void *volatile memory = malloc(100);

	free(memory);
}

FRAME void often(void (*hit)(long), long count)
{
	for (long n = 0; n < count; n++)
		hit(n);
}

FRAME void seldom(void (*hit)(long), long count)
{
	for (long n = 0; n < count / 4; n++)
		hit(n);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*hit)(long);
	} kinds[] = { { "calls", call },       { "stores", store },      { "faults", fault },
		      { "sleeps", nap },       { "writes", write_some }, { "opens", open_missing },
		      { "mallocs", allocate }, { "refaults", refault } };
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	struct timespec start, end;

	page_size = sysconf(_SC_PAGESIZE);
	sink = open("/dev/null", O_WRONLY);
	if (mmap((void *)WATCHED, page_size, PROT_READ | PROT_WRITE,
	         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_POPULATE, -1,
	         0) == MAP_FAILED)
		return 1;
	for (size_t i = 0; count && i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (strcmp(argv[1], kinds[i].name) != 0)
			continue;
		/* Whatever happens only the first time then happens outside the two callers. */
		if (kinds[i].hit == fault)
			fault(0);
		clock_gettime(CLOCK_MONOTONIC, &start);
		often(kinds[i].hit, count);
		seldom(kinds[i].hit, count);
		clock_gettime(CLOCK_MONOTONIC, &end);
		printf("ns_per_call %.1f\n", ((double)(end.tv_sec - start.tv_sec) * 1e9 +
		                              (double)(end.tv_nsec - start.tv_nsec)) /
		                                     ((double)count * 1.25));
		return 0;
	}
	return 2;
}
