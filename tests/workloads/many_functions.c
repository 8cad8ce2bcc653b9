/*
 * many_functions [MILLISECONDS]: has COUNT functions with long names, and spends that much CPU time
 * in a few thousand of them, spread over the whole file.
 */
#include <stdlib.h>
#include <time.h>

#ifndef COUNT
#define COUNT 1000000
#endif
#define CALLED 2000
#define FUNCTION_SIZE 16

#define TEXT(x) #x
#define EXPANDED(x) TEXT(x)
#define NAME                                                                                       \
	"one_of_a_great_many_functions_whose_names_are_as_long_as_those_that_templates_make_"      \
	"and_which_would_fill_the_memory_of_a_tool_that_kept_them_all_\\@"
#ifdef __x86_64__
#define BODY "1: dec %edi; jnz 1b; ret"
#else
#define BODY "1: subs w0, w0, 1; b.ne 1b; ret"
#endif

/* The assembler makes them in a fraction of the time that the compiler would take. */
__asm__(".macro function\n"
        ".type " NAME ", %function\n" NAME ": .cfi_startproc\n" BODY "\n.cfi_endproc\n"
        ".balign 16\n.size " NAME ", 16\n"
        ".endm\n"
        ".pushsection .text\n.balign 16\nfunctions:\n"
        ".rept " EXPANDED(COUNT) "\nfunction\n.endr\n.popsection");

extern const char functions[] __attribute__((visibility("hidden")));

int main(int argc, char **argv)
{
	clock_t end = argc > 1 ? strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000) : 0;

	while (clock() < end) {
		for (long i = 0; i < CALLED; i++)
			((void (*)(int))(functions + i * (COUNT / CALLED) * FUNCTION_SIZE))(10000);
	}
	return 0;
}
