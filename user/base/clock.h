/* Times and durations, in nanoseconds. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

/* CLOCK_MONOTONIC: the clock of samples and of mapping records. */
uint64_t clock_now(void);

/* The time since 1970 that a clock_now() time stands for. */
uint64_t clock_to_wall(uint64_t time);

/* Reads "500ms", "1.5s", "2m" and the like (ns, us, ms, s, m, h); a bare number is seconds. */
bool duration_parse(const char *text, uint64_t *duration, GError **error);

/* Any clock, in nanoseconds. */
uint64_t clock_read(clockid_t clock);
