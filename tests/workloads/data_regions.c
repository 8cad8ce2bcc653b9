/*
 * Known answer: touch() faults 100 pages of the heap, 200 of the stack, 300 anonymous, 400 + 50 of
 * shared memory, and 500 of the file "data", mapped where the anonymous pages were.
 */
#include <alloca.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

#define WRITABLE (PROT_READ | PROT_WRITE)

static long page;

__attribute__((noipa)) void touch(volatile char *memory, long pages)
{
	while (pages--)
		memory[pages * page] = 1;
}

__attribute__((noipa)) void touch_stack(void)
{
	/* Calling touch() itself touches the lowest page, and the highest are in use. */
	char *memory = alloca(220 * page);

	touch(memory + 2 * page, 200);
}

int main(void)
{
	page = sysconf(_SC_PAGESIZE);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);

	int file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
	int segment = shmget(IPC_PRIVATE, 50 * page, 0600);
	char *place = mmap(NULL, 500 * page, WRITABLE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	touch((char *)sbrk(101 * page) + page, 100);
	touch_stack();
	touch(place, 300);
	touch(mmap(NULL, 400 * page, WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 400);
	touch(shmat(segment, NULL, 0), 50);
	shmctl(segment, IPC_RMID, NULL);
	if (ftruncate(file, 500 * page) < 0)
		return 1;
	touch(mmap(place, 500 * page, WRITABLE, MAP_PRIVATE | MAP_FIXED, file, 0), 500);
	return 0;
}
