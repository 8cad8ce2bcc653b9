/*
 * Known answer: maps the page at OFFSET of FILE, a part of replace_code.c, LIVE_COUNT times, and
 * then makes COUNT getppid calls in the way that MODE names:
 *   static  through those mappings in turn; it stops itself after WARM_UP_COUNT calls
 *   data    the same, with an mmap and an munmap of data before each call
 *   moving  through an anonymous copy of the page, which is at a new address for each call
 *   idle    directly, while such a copy moves as often
 * Usage: code_mappings static|data|moving|idle FILE OFFSET LIVE_COUNT COUNT
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_SIZE 4096L
#define CODE (PROT_READ | PROT_EXEC)
#define FIRST_COPY_ADDRESS 0x2000000000L
/* Limits the rate of mapping records to what a loaded machine can read. */
#define MOVES_BETWEEN_SLEEPS 100
#define WARM_UP_COUNT 500
/* A prime that spreads the warm-up calls over all mappings. */
#define INDEX_STRIDE 127

typedef void part(pid_t (*call)(void), long count);

static char *map_page(char *address, int protection, int flags, int fd, long offset)
{
	char *page = mmap(address, PAGE_SIZE, protection, MAP_PRIVATE | flags, fd, offset);

	if (page == MAP_FAILED)
		abort();
	return page;
}

static void move_code(const char *original, long entry_offset, long count, bool calls_copy)
{
	for (long i = 0; i < count; i++) {
		char *copy = map_page((char *)FIRST_COPY_ADDRESS + 2 * PAGE_SIZE * i,
		                      PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0);

		memcpy(copy, original, PAGE_SIZE);
		mprotect(copy, PAGE_SIZE, CODE);
		if (calls_copy)
			((part *)(copy + entry_offset))(getppid, 1);
		else
			getppid();
		munmap(copy, PAGE_SIZE);
		if (i % MOVES_BETWEEN_SLEEPS == 0)
			usleep(1000);
	}
}

int main(int argc, char **argv)
{
	if (argc != 6)
		return 2;

	int fd = open(argv[2], O_RDONLY | O_CLOEXEC);
	long offset = strtol(argv[3], NULL, 0), entry_offset = offset % PAGE_SIZE;
	long live_count = strtol(argv[4], NULL, 10), count = strtol(argv[5], NULL, 10);
	char **pages = live_count > 0 ? calloc(live_count, sizeof(*pages)) : NULL;

	if (!pages)
		return 2;
	for (long i = 0; i < live_count; i++) {
		pages[i] = map_page(NULL, CODE, 0, fd, offset - entry_offset);
		if (i % MOVES_BETWEEN_SLEEPS == 0)
			usleep(1000);
	}
	if (strcmp(argv[1], "static") == 0 || strcmp(argv[1], "data") == 0) {
		/* Its middle page is an exact fit, whose munmap writes no traced maple tree. */
		char *hole = (char *)mmap(NULL, 3 * PAGE_SIZE, PROT_NONE,
		                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) +
		             PAGE_SIZE;

		for (long i = 0; i < count; i++) {
			if (i == WARM_UP_COUNT)
				(void)raise(SIGSTOP);
			if (strcmp(argv[1], "data") == 0)
				munmap(map_page(hole, PROT_READ, MAP_FIXED, fd, 0), PAGE_SIZE);
			((part *)(pages[i * INDEX_STRIDE % live_count] + entry_offset))(getppid, 1);
		}
	} else {
		move_code(pages[0], entry_offset, count, strcmp(argv[1], "moving") == 0);
	}
	free(pages);
	return 0;
}
