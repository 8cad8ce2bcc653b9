/* Reads binary input in our byte order. Past the end it yields zeros and sets `failed`. */
#pragma once

#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *next;
	uint64_t left;
	bool failed;
};

/* A cursor at `offset` in `size` bytes, which may be null. */
static inline struct cursor cursor_at(const void *bytes, uint64_t size, uint64_t offset)
{
	if (!bytes || offset > size)
		return (struct cursor){ .failed = true };
	return (struct cursor){ .next = (const uint8_t *)bytes + offset, .left = size - offset };
}

/* Steps over `size` bytes and returns where they are, or null. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor->next;

	if (cursor->failed || size > cursor->left) {
		cursor->failed = true;
		return nullptr;
	}
	cursor->next += size;
	cursor->left -= size;
	return bytes;
}

#define CURSOR_DEFINE_READER(name, type)                                                           \
	static inline type name(struct cursor *cursor)                                             \
	{                                                                                          \
		const void *bytes = cursor_take(cursor, sizeof(type));                             \
		type value = 0;                                                                    \
                                                                                                   \
		if (bytes)                                                                         \
			memcpy(&value, bytes, sizeof(value));                                      \
		return value;                                                                      \
	}

CURSOR_DEFINE_READER(cursor_u8, uint8_t)
CURSOR_DEFINE_READER(cursor_u32, uint32_t)
CURSOR_DEFINE_READER(cursor_s32, int32_t)
CURSOR_DEFINE_READER(cursor_u64, uint64_t)

/* An unsigned LEB128 number of at most 32 bits. */
static inline uint32_t cursor_varint(struct cursor *cursor)
{
	uint32_t value = 0;

	for (unsigned int shift = 0; shift < 32; shift += 7) {
		uint32_t byte = cursor_u8(cursor);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor->failed = true;
	return 0;
}
