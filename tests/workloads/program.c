/*
 * A little of everything, for the manual's examples: computing, allocating, writing, opening,
 * failing and sleeping. Usage: program [ROUNDS]
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "burn.h"

#define BLOCK_SIZE (1 << 20)

FRAME void handle(int sink)
{
	for (int i = 0; i < 4000; i++) {
		char *volatile block = malloc(i ? 4000 : BLOCK_SIZE);

		memset(block, 1, 100);
		if (i % 8 == 0 && write(sink, block, 100) != 100)
			abort();
		free(block);
	}
	close(open("/etc/passwd", O_RDONLY | O_CLOEXEC));
	close(-1);
	burn(2);
}

int main(int argc, char **argv)
{
	int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);

	for (long round = argc > 1 ? atol(argv[1]) : 40; round > 0; round--) {
		handle(sink);
		usleep(2000);
	}
	return 0;
}
