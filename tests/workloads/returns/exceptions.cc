/*
 * Known answer: of ROUNDS calls of handle(), every fifth throws. Each calls getppid once, and is
 * followed by a call of outside() from the same frame. Usage: exceptions ROUNDS
 */
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <unistd.h>

#define FRAME extern "C" __attribute__((noinline))

static int destructor_count;

struct Guard {
	~Guard()
	{
		destructor_count++;
	}
};

FRAME int handle(int round)
{
	Guard guard;

	getppid();
	if (round % 5 == 4)
		throw std::runtime_error("not found");
	return round % 5;
}

FRAME int outside()
{
	return getppid() < 0;
}

int main(int argc, char **argv)
{
	int sum = 0, catch_count = 0;

	for (int round = 0; round < atoi(argv[1]); round++) {
		try {
			sum += handle(round);
		} catch (const std::exception &) {
			catch_count++;
		}
		sum += outside();
	}
	printf("sum=%d caught=%d destroyed=%d\n", sum, catch_count, destructor_count);
}
