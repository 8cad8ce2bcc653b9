/* Maps and unmaps a page of data until it is killed. */
#include <stddef.h>
#include <sys/mman.h>

#define SIZE 4096

int main(void)
{
	for (;;)
		munmap(mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), SIZE);
}
