/*
 * Known answers for hits in difficult contexts. Usage: contexts MODE COUNT
 *
 *   fork         COUNT children, one after another, each of which calls getppid once;
 *                with a COUNT of 0, children without end that only exit
 *   faults       COUNT times: one page fault, then one getppid call
 *   map_updates  COUNT BPF map updates, in which the kernel runs no other program, and 7 getppids
 *   threads      THREAD_COUNT threads, each of which calls probed() COUNT times from a deep stack
 *   leaves       COUNT getppid calls from caller_a and from caller_b in turn, with equal stack
 * bytes flood        getppid calls for COUNT ms of CPU time, each with other bytes on the stack
 *   bystander    spins for COUNT ms, and prints its longest wait for a CPU that another task had
 */
#include <fcntl.h>
#include <linux/bpf.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "burn.h"

#define THREAD_COUNT 40
#define RECURSION_DEPTH 200
#define PAGE_SIZE 4096

static long count;

static void run_forks(void)
{
	for (long i = 0; !count || i < count; i++) {
		/* NOLINTBEGIN(*fork,*unsafe-functions,cert-msc*): fork() is too slow.
		 */
		if (vfork() == 0) {
			if (count)
				getppid();
			_exit(0);
		}
		/* NOLINTEND(*fork,*unsafe-functions,cert-msc*) */
		wait(NULL);
	}
}

static void run_faults(void)
{
	volatile char *memory = mmap(NULL, count * PAGE_SIZE, PROT_READ | PROT_WRITE,
	                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, count * PAGE_SIZE, MADV_NOHUGEPAGE);
	for (long i = 0; i < count; i++) {
		memory[i * PAGE_SIZE] = 1;
		getppid();
	}
}

static void run_map_updates(void)
{
	static union bpf_attr creation, update;
	static const uint32_t zero;

	creation.map_type = BPF_MAP_TYPE_HASH;
	creation.key_size = creation.value_size = sizeof(zero);
	creation.max_entries = 1;
	update.map_fd = syscall(SYS_bpf, BPF_MAP_CREATE, &creation, sizeof(creation));
	update.key = update.value = (uintptr_t)&zero;
	for (long i = 0; i < count; i++) {
		if (syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof(update)) != 0)
			abort();
	}
	for (int i = 0; i < 7; i++)
		getppid();
}

FRAME void probed(void)
{
	NO_TAIL_CALL();
}

FRAME void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	for (long i = 0; !depth && i < count; i++)
		probed();
	NO_TAIL_CALL();
}

static pthread_barrier_t start_barrier;

FRAME void *run_thread(void *unused)
{
	pthread_barrier_wait(&start_barrier);
	recurse(RECURSION_DEPTH);
	return NULL;
}

static void run_threads(void)
{
	pthread_t threads[THREAD_COUNT];

	pthread_barrier_init(&start_barrier, NULL, THREAD_COUNT);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_create(&threads[i], NULL, run_thread, NULL);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], NULL);
}

FRAME void caller_a(void)
{
	getppid();
	NO_TAIL_CALL();
}

FRAME void caller_b(void)
{
	getppid();
	NO_TAIL_CALL();
}

/* One call site, and a counter that is not on the stack. */
static void run_leaves(void)
{
	static void (*volatile const callers[])(void) = { caller_a, caller_b };

	for (count *= 2; count > 0; count--)
		callers[count % 2]();
}

static void run_flood(void)
{
	volatile long serial = 0;

	FOR_MILLISECONDS (count, 1000) {
		serial++;
		getppid();
	}
}

/* The thread's total time on a run queue, which leaves out a hypervisor's pauses while it runs. */
static long read_run_delay(int schedstat)
{
	char text[128] = "";

	if (pread(schedstat, text, sizeof(text) - 1, 0) <= 0)
		abort();
	return strtol(strchr(text, ' '), NULL, 10);
}

static void run_bystander(void)
{
	int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
	long previous_delay = read_run_delay(schedstat), longest_wait = 0;

	FOR_MILLISECONDS (count, 1) {
		long delay = read_run_delay(schedstat);

		if (delay - previous_delay > longest_wait)
			longest_wait = delay - previous_delay;
		previous_delay = delay;
	}
	printf("longest wait %ld ms\n", longest_wait / 1000000);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "fork", run_forks },
		{ "faults", run_faults },
		{ "map_updates", run_map_updates },
		{ "threads", run_threads },
		{ "leaves", run_leaves },
		{ "flood", run_flood },
		{ "bystander", run_bystander },
	};

	for (size_t i = 0; argc == 3 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (strcmp(argv[1], modes[i].name) == 0) {
			count = atol(argv[2]);
			modes[i].run();
			return 0;
		}
	}
	return 2;
}
