/* Waiting for a BPF program that is running on another CPU. */
#pragma once

#include <glib.h>

/* One turn of the wait. A program takes microseconds, unless it is a probe's and was preempted. */
static inline void wait_for_program(unsigned *tries)
{
	if (++*tries > 4096)
		g_usleep(20);
}
