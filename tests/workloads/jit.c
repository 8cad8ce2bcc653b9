/*
 * jit map|dump MILLISECONDS: generates a function that calls back into this program, and runs it
 * for that long as "first", calling under_first. Then does the same at the same address with
 * "second". It describes the code in a perf map, or in a jitdump in the current directory.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Keeps a frame pointer, and calls its argument. */
#ifdef __x86_64__
static const uint8_t code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
static const uint32_t code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif

static volatile unsigned int sink;

__attribute__((noinline)) static void under_first(void)
{
	for (int i = 0; i < 200000; i++)
		sink = sink * 3 + 1;
}

__attribute__((noinline)) static void under_second(void)
{
	for (int i = 0; i < 200000; i++)
		sink = sink * 5 + 1;
}

static FILE *open_description(int is_dump)
{
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };
	char path[64];

	(void)snprintf(path, sizeof(path), is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());

	FILE *file = fopen(path, "w+");

	if (file && is_dump &&
	    (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED ||
	     !fwrite(header, sizeof(header), 1, file))) {
		(void)fclose(file);
		return NULL;
	}
	return file;
}

static void describe(FILE *file, int is_dump, uintptr_t address, const char *name)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	uint64_t size = 7 * sizeof(uint64_t) + strlen(name) + 1 + sizeof(code);
	uint64_t time = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
	const uint64_t load[7] = {
		size << 32, time, getpid(), address, address, sizeof(code), time
	};

	if (is_dump) {
		(void)fwrite(load, sizeof(load), 1, file);
		(void)fwrite(name, strlen(name) + 1, 1, file);
		(void)fwrite(code, sizeof(code), 1, file);
	} else {
		(void)fprintf(file, "%lx %zx %s\n", address, sizeof(code), name);
	}
	(void)fflush(file);
}

int main(int argc, char **argv)
{
	int is_dump = strcmp(argv[1], "dump") == 0;
	clock_t span = strtol(argv[2], NULL, 10) * (CLOCKS_PER_SEC / 1000);
	FILE *file = open_description(is_dump);
	char *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void (*generated)(void (*)(void)) = (void (*)(void (*)(void)))page;

	if (!file || page == MAP_FAILED)
		return 1;
	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	for (int round = 0; round < 2; round++) {
		describe(file, is_dump, (uintptr_t)page, round ? "second" : "first");
		for (clock_t end = clock() + span; clock() < end;)
			generated(round ? under_second : under_first);
	}
	return fclose(file);
}
