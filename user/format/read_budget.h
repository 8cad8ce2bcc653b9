/*
 * The limit on what a profile file may cost to read and to report, in relation to its size. A cost
 * is in bytes: about the size of the profile as folded text, plus a fixed part for each item.
 */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

#define READ_BUDGET_BASE_MB 256
#define READ_BUDGET_PER_FILE_BYTE 4096

#define READ_COST_FRAME 32
#define READ_COST_LABEL 32
#define READ_COST_ROW 256

/* Returns the highest cost that a file of `file_size` bytes may have. */
double read_budget_get_limit(uint64_t file_size);

/*
 * Returns the cost of `profile` with each row expanded to its frames. `by` lists the label keys
 * that become leading frames, and may be null.
 */
double read_budget_get_cost(const Profile *profile, const char *by);

/*
 * Follows a gzip file of `file_size` bytes with an empty member, if it takes a larger file to be
 * allowed `cost`.
 */
void read_budget_write_padding(double cost, uint64_t file_size, FILE *out);
