/*
 * Known answer: 100 requests. Request n is for tenant n % 2 + 1, and calls getppid that many times.
 * One more call follows each request.
 */
#include <unistd.h>

__attribute__((noipa)) void handle_request(unsigned tenant)
{
	while (tenant--)
		getppid();
}

int main(void)
{
	for (unsigned n = 0; n < 100; n++) {
		handle_request(n % 2 + 1);
		getppid();
	}
	return 0;
}
