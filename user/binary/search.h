/* Binary search in an array of structs that are sorted by their first member, an address. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline int compare_by_address(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

/* The index of the first item at or after an address, or `count`. */
static inline size_t search_from(const void *items, size_t count, size_t size, uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_by_address((const char *)items + middle * size, &address) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The last item at or before an address, or null. */
static inline void *search_floor(void *items, size_t count, size_t size, uint64_t address)
{
	size_t after = search_from(items, count, size, address + 1);

	return after ? (char *)items + (after - 1) * size : nullptr;
}
