/* Finds the instructions at which a call of a function can end, through cold parts and tail calls.
 */
#pragma once

#include "binary/function_index.h"
#include "call_site.h"

typedef struct ExitFinder ExitFinder;

/* The arguments are those of function_index_new(). */
ExitFinder *exit_finder_new(ElfFile *file, GArray *symbols, GError **error);
void exit_finder_free(ExitFinder *finder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExitFinder, exit_finder_free)

/*
 * Returns the struct call_site of the function at `address`: its entry first, and its continuations
 * last. Fails if it cannot prove that each is an instruction boundary, or that no exit is missing.
 * Appends the struct code_range of the function, its cold parts and its tail callees to `ranges`,
 * unless that is null.
 */
GArray *exit_finder_list_sites(ExitFinder *finder, uint64_t address, GArray *ranges,
                               GError **error);
