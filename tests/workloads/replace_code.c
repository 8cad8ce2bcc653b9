/*
 * Known answer: runs the code of two files by turns at one address, and makes COUNT getppid calls
 * from each turn. Sleeps for SLEEP_US before each turn. Built with -DPART=name, it is such a file.
 * Usage: replace_code WAY FILE_A FILE_B OFFSET SLEEP_US TURNS COUNT
 *
 * WAY is how one file replaces the other:
 *   fixed      mmap with MAP_FIXED
 *   protect    mmap as data, then mprotect
 *   unprotect  the same, after an mprotect of the old code to PROT_NONE
 *   writable   munmap, mmap as data, then mprotect to writable code, which exec_vm excludes
 *   unwritable the same, after an mprotect of the old code to data
 *   move       mmap elsewhere, then mremap
 *   swap       mremap alone, of two mappings that exist throughout
 *   dlopen     dlclose, then dlopen
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef PART
void PART(pid_t (*call)(void), long count)
{
	/* One call site, so that every sample of a turn has the same stack. */
#pragma GCC unroll 1
	while (count--)
		call();
}
#else
#define SIZE (1 << 17)
#define CODE (PROT_READ | PROT_EXEC)

#define DATA (PROT_READ | PROT_WRITE)

static char *move_mapping(char *from, char *to)
{
	return mremap(from, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

/* Between its turns, file `index` is mapped `index + 1` sizes above `place`. */
static char *swap_mappings(char *place, long turn, const int *files)
{
	char *const slots[] = { place + SIZE, place + 2L * SIZE };

	for (int index = 0; turn == 0 && index < 2; index++) {
		if (mmap(slots[index], SIZE, CODE, MAP_PRIVATE | MAP_FIXED, files[index], 0) ==
		    MAP_FAILED)
			abort();
	}
	if (turn > 0)
		move_mapping(place, slots[(turn - 1) % 2]);
	return move_mapping(slots[turn % 2], place);
}

static char *map_writable_code(char *place, int fd)
{
	char *result;

	munmap(place, SIZE);
	result = mmap(place, SIZE, DATA, MAP_PRIVATE | MAP_FIXED, fd, 0);
	/* A sample here starts a generation that the mprotect has to end. */
	getppid();
	mprotect(place, SIZE, CODE | PROT_WRITE);
	return result;
}

static void replace(const char *way, char *place, long turn, const int *files)
{
	int fd = files[turn % 2];
	void *result = NULL;

	if (strcmp(way, "fixed") == 0) {
		result = mmap(place, SIZE, CODE, MAP_PRIVATE | MAP_FIXED, fd, 0);
	} else if (strcmp(way, "move") == 0) {
		result = move_mapping(mmap(NULL, SIZE, CODE, MAP_PRIVATE, fd, 0), place);
	} else if (strcmp(way, "swap") == 0) {
		result = swap_mappings(place, turn, files);
	} else if (strstr(way, "writable")) {
		if (strcmp(way, "unwritable") == 0)
			mprotect(place, SIZE, DATA);
		result = map_writable_code(place, fd);
	} else {
		if (strcmp(way, "unprotect") == 0)
			mprotect(place, SIZE, PROT_NONE);
		result = mmap(place, SIZE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0);
		mprotect(place, SIZE, CODE);
	}
	if (result != place)
		abort();
}

typedef void part(pid_t (*call)(void), long count);

#define TURN(name)                                                                                 \
	__attribute__((noinline)) void name(part *run, long count)                                 \
	{                                                                                          \
		run(getppid, count);                                                               \
		__asm__ volatile("# " #name);                                                      \
	}

TURN(turn_a)
TURN(turn_b)

/* Unloads the previous library, and returns the function `name` of the one at `path`. */
static part *reload_library(const char *path, const char *name)
{
	static void *library;

	if (library)
		dlclose(library);
	library = dlopen(path, RTLD_NOW);
	if (!library)
		abort();
	return (part *)dlsym(library, name);
}

int main(int argc, char **argv)
{
	char *place = mmap(NULL, 3L * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (argc != 8)
		return 2;

	const int files[] = { open(argv[2], O_RDONLY | O_CLOEXEC),
		              open(argv[3], O_RDONLY | O_CLOEXEC) };
	part *run = (part *)(place + strtol(argv[4], NULL, 0));
	long sleep_us = strtol(argv[5], NULL, 10);

	for (long turn = 0; turn < strtol(argv[6], NULL, 10); turn++) {
		if (sleep_us)
			usleep(sleep_us);
		if (strcmp(argv[1], "dlopen") == 0)
			run = reload_library(argv[2 + turn % 2], turn % 2 ? "part_b" : "part_a");
		else
			replace(argv[1], place, turn, files);
		/* Identifies the turn in a stack that has lost its callers. */
		prctl(PR_SET_NAME, turn % 2 ? "turn_b" : "turn_a");
		(turn % 2 ? turn_b : turn_a)(run, strtol(argv[7], NULL, 10));
	}
	return 0;
}
#endif
