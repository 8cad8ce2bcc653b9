/*
 * Asks the kernel what one of its addresses is called. That takes a microsecond, where reading
 * /proc/kallsyms takes tens of milliseconds, and it shows no address, so kptr_restrict allows it.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Symbolizer Symbolizer;

/* Never null. Without the privilege to load BPF it knows no names. Threads may share it. */
Symbolizer *symbolizer_new(void);
void symbolizer_free(Symbolizer *symbolizer);

/* "function" or "function [module]", which the caller frees; null if nothing is there now. */
char *symbolizer_name(Symbolizer *symbolizer, uint64_t address);
