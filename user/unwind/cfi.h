/* Turns what a file says of its stack frames into the rules of include/unwind.h. */
#pragma once

#include <stdint.h>

#include "binary/image.h"
#include "unwind.h"

/*
 * The rule at an offset in an open image. Returns how many bytes it holds for, at least 1. The
 * first call attaches state to the image.
 */
uint64_t cfi_rule_at(Image *image, uint64_t offset, struct rule *rule);
