/*
 * Triggers every kind of event while free memory is below the low watermark, where any allocation
 * wakes kswapd. It fills memory and writes a sysctl: run it only in a guest.
 * reclaim fill:   fills memory with reclaimable pages, prints "ready", and holds them
 * reclaim ROUNDS: in each round, starts threads, raises the watermark, and lets the threads run
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "burn.h"

#define MEGABYTE (1L << 20)
#define PAGE_BYTES 4096L
#define WATCHED_ADDRESS ((volatile long *)0x70000000)
#define ANONYMOUS_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS)

enum {
	THREAD_COUNT = 64,
	/* Every this many threads, one also does the expensive operations. */
	EXPENSIVE_THREAD_INTERVAL = 16,
	FREE_MEGABYTES = 16,
	DEFAULT_WATERMARK_SCALE_FACTOR = 10,
};

static pthread_barrier_t all_scheduled;
static cpu_set_t allowed_cpus;

static void *map_memory(void *address, size_t size, int protection, int flags)
{
	void *memory = mmap(address, size, protection, ANONYMOUS_FLAGS | flags, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap of %zu bytes", size);
	return memory;
}

static struct sysinfo read_memory_info(void)
{
	struct sysinfo info;

	sysinfo(&info);
	return info;
}

/* Leaves FREE_MEGABYTES free. kswapd can reclaim MADV_FREE pages without swap. */
static void fill_memory(void)
{
	while (read_memory_info().freeram > FREE_MEGABYTES * MEGABYTE) {
		void *block = map_memory(NULL, MEGABYTE, PROT_READ | PROT_WRITE, MAP_POPULATE);

		if (madvise(block, MEGABYTE, MADV_FREE) != 0)
			err(1, "madvise(MADV_FREE)");
	}
}

/* factor is the distance from the min to the low watermark, in 1/10,000 of the memory. */
static void set_watermark_scale_factor(int sysctl_fd, long factor)
{
	char text[24];
	int length = snprintf(text, sizeof(text), "%ld", factor);

	if (pwrite(sysctl_fd, text, length, 0) != length)
		err(1, "vm.watermark_scale_factor=%ld", factor);
}

static void set_priority(int policy, int priority)
{
	if (sched_setscheduler(0, policy, &(struct sched_param){ priority }) != 0)
		err(1, "sched_setscheduler(policy %d, priority %d)", policy, priority);
}

FRAME long handle_request(long number)
{
	DTRACE_PROBE1(reclaim, request, number);
	*WATCHED_ADDRESS = number;
	return getppid();
}

FRAME void change_mappings(void)
{
	char *memory = map_memory(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE, 0);
	void *library = dlopen("libgcc_s.so.1", RTLD_NOW);

	if (!library)
		errx(1, "%s", dlerror());
	memory[0] = 1;
	mprotect(memory, 2 * PAGE_BYTES, PROT_READ | PROT_EXEC);
	map_memory(memory, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_FIXED);
	munmap(mremap(memory, PAGE_BYTES, 8 * PAGE_BYTES, MREMAP_MAYMOVE), 8 * PAGE_BYTES);
	dlclose(library);
}

FRAME void run_child_process(void)
{
	pid_t child = fork();

	if (child == 0) {
		execl("/proc/self/exe", "reclaim", "0", NULL);
		_exit(1);
	}
	if (child < 0 || waitpid(child, NULL, 0) != child)
		err(1, "fork");
}

static void *run_thread(void *argument)
{
	long index = (long)argument;

	/* These allocate nothing, so an allocation by a BPF program is the one that wakes kswapd.
	 */
	handle_request(index);
	pthread_barrier_wait(&all_scheduled);

	set_priority(SCHED_OTHER, 0);
	sched_setaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
	if (index % EXPENSIVE_THREAD_INTERVAL != 0)
		return NULL;
	prctl(PR_TASK_PERF_EVENTS_ENABLE);
	prctl(PR_SET_NAME, "renamed");
	handle_request(index);
	change_mappings();
	run_child_process();
	usleep(2000);
	burn(10);
	prctl(PR_TASK_PERF_EVENTS_DISABLE);
	return NULL;
}

static void run_round(int sysctl_fd)
{
	pthread_t threads[THREAD_COUNT];
	pthread_attr_t attributes;
	struct sysinfo memory;

	/* SCHED_FIFO threads of one priority and one CPU first run when their creator blocks. */
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 32 * PAGE_BYTES);
	fill_memory();
	set_priority(SCHED_FIFO, 50);
	for (long i = 0; i < THREAD_COUNT; i++) {
		if (pthread_create(&threads[i], &attributes, run_thread, (void *)i) != 0)
			errx(1, "cannot create thread %ld", i);
	}
	memory = read_memory_info();
	set_watermark_scale_factor(sysctl_fd, (long)(10000 * memory.freeram / memory.totalram));
	pthread_barrier_wait(&all_scheduled);
	set_priority(SCHED_OTHER, 0);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], NULL);
	set_watermark_scale_factor(sysctl_fd, DEFAULT_WATERMARK_SCALE_FACTOR);
}

int main(int argc, char **argv)
{
	cpu_set_t first_cpu;
	int sysctl_fd;

	if (argc != 2)
		errx(2, "usage: reclaim fill|ROUNDS");
	if (strcmp(argv[1], "fill") == 0) {
		fill_memory();
		wait_for_test();
		return 0;
	}
	sysctl_fd = open("/proc/sys/vm/watermark_scale_factor", O_WRONLY | O_CLOEXEC);
	map_memory((void *)WATCHED_ADDRESS, PAGE_BYTES, PROT_READ | PROT_WRITE,
	           MAP_FIXED_NOREPLACE | MAP_POPULATE);
	pthread_barrier_init(&all_scheduled, NULL, THREAD_COUNT + 1);
	sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
	CPU_ZERO(&first_cpu);
	CPU_SET(0, &first_cpu);
	sched_setaffinity(0, sizeof(first_cpu), &first_cpu);
	for (long remaining = atol(argv[1]); remaining > 0; remaining--)
		run_round(sysctl_fd);
	return 0;
}
