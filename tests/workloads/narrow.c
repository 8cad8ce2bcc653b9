/* A 32-bit x86 program that needs no 32-bit libraries: _start calls outer, which calls inner. */
#define FRAME __attribute__((noinline))

FRAME void inner(void)
{
	for (volatile int i = 0; i < 100000000; i++)
		;
}

FRAME void outer(void)
{
	inner();
	__asm__ volatile("");
}

void _start(void)
{
	outer();
#ifdef __i386__
	__asm__ volatile("int $0x80" : : "a"(1), "b"(0));
#endif
}
