/* Known answer: one getppid call at the end of each of COUNT distinct call paths. */
#include <stdlib.h>
#include <unistd.h>

#define DEPTH 16

static volatile int sink;

void left(long path, int depth);
void right(long path, int depth);

#define STEP(name)                                                                                 \
	__attribute__((noipa)) void name(long path, int depth)                                     \
	{                                                                                          \
		if (depth == DEPTH)                                                                \
			getppid();                                                                 \
		else                                                                               \
			(path % 2 ? left : right)(path / 2, depth + 1);                            \
		sink++;                                                                            \
	}

STEP(left)
STEP(right)

int main(int argc, char **argv)
{
	for (long path = argc > 1 ? strtol(argv[1], NULL, 10) : 0; path--;)
		left(path, 0);
	return 0;
}
