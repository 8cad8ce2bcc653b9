/* The assembler operands by which a USDT probe says where its arguments are. */
#pragma once

#include <glib.h>
#include <linux/types.h>
#include <stdint.h>

#include "probe_arg.h"

/*
 * Parses a list such as "-4@%edi 8@16(%rsp)". An operand that is not understood becomes
 * PROBE_ARG_NONE. `symbols` (struct probed_symbol) and the probe's `address` place global
 * variables.
 */
void usdt_args_parse(const char *text, const GArray *symbols, uint64_t address,
                     struct probe_arg args[MAX_PROBE_ARGS]);
