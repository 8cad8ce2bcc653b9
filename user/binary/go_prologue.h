/*
 * A Go function starts by checking its stack. If that must grow, or the goroutine is preempted, it
 * restarts, so a probe on its first instruction fires several times for one call.
 */
#pragma once

#include "binary/elf_file.h"

/* Returns the address after the stack check of the function at `address`, or else `address`. */
uint64_t go_prologue_skip_stack_check(const ElfFile *file, uint64_t address);
