/*
 * What the kernel's ids mean, and what has been counted under each. Meanings are kept in two
 * generations: what is not used between two rotations is dropped, so memory follows what is hot.
 */
#pragma once

#include "session/stack.h"

typedef struct Ledger Ledger;

Ledger *ledger_new(void);
void ledger_free(Ledger *ledger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ledger, ledger_free)

/* The kernel forgets what it has defined, and then says it again. */
bool ledger_has_stack(const Ledger *ledger, uint64_t id);

/* Each keeps a copy. */
void ledger_define_chain(Ledger *ledger, uint64_t id, struct chain chain);
void ledger_define_stack(Ledger *ledger, uint64_t id, const Stack *stack);
void ledger_define_wait(Ledger *ledger, const struct wait_record *record);

/* These two are valid until the next rotation. An id without a meaning gives no frames, or null. */
struct chain ledger_chain(Ledger *ledger, uint64_t id);
const struct stack_count *ledger_meaning(Ledger *ledger, uint64_t id);

/* Adds to a side. An amount whose id has no meaning goes to ledger_take_orphans(). */
void ledger_count(Ledger *ledger, unsigned side, uint64_t id, const struct amount *amount);

/* Returns all that the side has counted, as from stack_counts_new(), and empties it. */
GArray *ledger_take(Ledger *ledger, unsigned side);
struct amount ledger_take_orphans(Ledger *ledger);

/* How many meanings have come since the last rotation. */
size_t ledger_growth(const Ledger *ledger);

/* Call just before the kernel gets a new salt. */
void ledger_rotate(Ledger *ledger);
