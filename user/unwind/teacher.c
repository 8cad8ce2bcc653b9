#include "unwind/teacher.h"

#include <string.h>

#include "unwind/cfi.h"

/* Most of a small file's code is soon hot, so a miss teaches the chunks around it too. */
#define SMALL_MAPPING ((uint64_t)4 << 20)
#define SMALL_MAPPING_CHUNKS 4
#define MAX_UNREADABLE 4096

struct shelf_writer {
	struct shelf *shelf;
	uint32_t used; /* words */
};

struct Teacher {
	struct lessons *lessons;
	struct shelf_writer spaces, chunks;
	GHashTable *rule_numbers; /* the set of struct rule pointers into `lessons` */
	GHashTable *unreadable;   /* the ids of images that would not open */
	GArray *items;
	void (*synchronize)(void *data);
	void *data;
};

static guint hash_rule(const void *rule)
{
	uint64_t words[2];

	memcpy(words, rule, sizeof(words));
	return hash_mix(hash_mix(0, words[0]), words[1]);
}

static gboolean rules_are_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct rule)) == 0;
}

Teacher *teacher_new(struct lessons *lessons, void (*synchronize)(void *data), void *data)
{
	Teacher *teacher = g_new(Teacher, 1);

	*teacher = (Teacher){
		.lessons = lessons,
		.spaces = { &lessons->spaces },
		.chunks = { &lessons->chunks },
		.rule_numbers = g_hash_table_new(hash_rule, rules_are_equal),
		.unreadable = g_hash_table_new(nullptr, nullptr),
		.items = g_array_new(false, false, 1),
		.synchronize = synchronize,
		.data = data,
	};
	return teacher;
}

void teacher_free(Teacher *teacher)
{
	g_hash_table_unref(teacher->rule_numbers);
	g_hash_table_unref(teacher->unreadable);
	g_array_unref(teacher->items);
	g_free(teacher);
}

static void wipe(Teacher *teacher, struct shelf_writer *writer)
{
	for (size_t i = 0; i < SHELF_INDEX_SIZE; i++)
		WRITE_ONCE(writer->shelf->index[i], 0);
	teacher->synchronize(teacher->data);
	writer->used = 0;
}

/* The key's own bucket or a free one; null if neither is within reach. */
static __u32 *find_bucket(struct shelf *shelf, uint64_t key)
{
	for (unsigned probe = 0; probe < SHELF_PROBES; probe++) {
		__u32 *bucket = &shelf->index[shelf_bucket(key, probe)];

		if (!*bucket || shelf->words[*bucket - BLOCK_HEADER_WORDS] == key)
			return bucket;
	}
	return nullptr;
}

/* Makes teacher->items the key's block. */
static void shelve(Teacher *teacher, struct shelf_writer *writer, uint64_t key, size_t item_size)
{
	struct shelf *shelf = writer->shelf;
	uint32_t words = BLOCK_HEADER_WORDS + (teacher->items->len + 7) / 8;
	__u64 *block;

	if (writer->used + words >= SHELF_WORDS || !find_bucket(shelf, key))
		wipe(teacher, writer);
	block = &shelf->words[writer->used];
	block[0] = key;
	block[1] = teacher->items->len / item_size;
	memcpy(block + BLOCK_HEADER_WORDS, teacher->items->data, teacher->items->len);
	/* A program that finds the block must find it whole. */
	__atomic_store_n(find_bucket(shelf, key), writer->used + BLOCK_HEADER_WORDS,
	                 __ATOMIC_RELEASE);
	writer->used += words;
}

static uint16_t number_rule(Teacher *teacher, const struct rule *rule)
{
	struct rule *stored = g_hash_table_lookup(teacher->rule_numbers, rule);

	if (!stored) {
		stored = &teacher->lessons->rules[g_hash_table_size(teacher->rule_numbers)];
		*stored = *rule;
		g_hash_table_add(teacher->rule_numbers, stored);
	}
	return stored - teacher->lessons->rules;
}

static uint64_t position_of(const Image *image, uint64_t offset)
{
	return ((uint64_t)image_id(image) << POSITION_OFFSET_BITS) + offset;
}

static void teach_chunk(Teacher *teacher, Image *image, uint64_t offset)
{
	uint64_t key = position_of(image, offset) >> CHUNK_BITS;
	struct rule previous;

	if (shelf_find(&teacher->lessons->chunks, key))
		return;
	if (g_hash_table_size(teacher->rule_numbers) + CHUNK_SIZE > MAX_RULES) {
		wipe(teacher, &teacher->chunks);
		g_hash_table_remove_all(teacher->rule_numbers);
	}
	g_array_set_size(teacher->items, 0);
	for (uint64_t at = 0, size; at < CHUNK_SIZE; at += MIN(size, CHUNK_SIZE)) {
		struct row row = { .start = at };
		struct rule rule;

		size = cfi_rule_at(image, offset + at, &rule);
		if (at && rules_are_equal(&previous, &rule))
			continue;
		row.rule = number_rule(teacher, &rule);
		previous = rule;
		g_array_append_vals(teacher->items, &row, sizeof(row));
	}
	shelve(teacher, &teacher->chunks, key, sizeof(struct row));
}

static void teach_around(Teacher *teacher, const struct mapping *mapping, uint64_t offset)
{
	uint64_t size = mapping->end - mapping->start;
	uint64_t reach = (uint64_t)CHUNK_SIZE * (size <= SMALL_MAPPING ? SMALL_MAPPING_CHUNKS : 1);
	uint64_t first = offset - offset % reach;

	for (uint64_t at = first; at < first + reach; at += CHUNK_SIZE) {
		if (at - mapping->offset < size)
			teach_chunk(teacher, mapping->image, at);
	}
	/* Making room for a neighbour may have wiped it. */
	teach_chunk(teacher, mapping->image, offset - offset % CHUNK_SIZE);
}

static bool may_have_rules(const struct code *code, const struct mapping *mapping)
{
	return mapping->image && !code->frame_pointers_only &&
	       mapping_offset(mapping, mapping->end) >> POSITION_OFFSET_BITS == 0;
}

static bool open_image(Teacher *teacher, const struct code *code, const struct mapping *mapping)
{
	void *id = GUINT_TO_POINTER(image_id(mapping->image));

	if (image_open(mapping->image, code->pid, mapping->start, mapping->end))
		return true;
	/* Its stacks stay on the slow path until the copy of the file arrives. */
	if (image_is_pending(mapping->image))
		return false;
	if (g_hash_table_size(teacher->unreadable) >= MAX_UNREADABLE)
		g_hash_table_remove_all(teacher->unreadable);
	g_hash_table_add(teacher->unreadable, id);
	return false;
}

bool teacher_rule_at(Teacher *teacher, const struct code *code, uint64_t address, struct rule *rule)
{
	const struct mapping *mapping = layout_find(code->layout, address);

	if (!mapping)
		return false;
	*rule = FRAME_POINTER_RULE;
	if (!mapping->image) {
		rule->flags = code->anonymous_flags;
	} else if (open_image(teacher, code, mapping) && may_have_rules(code, mapping)) {
		uint64_t offset = mapping_offset(mapping, address);
		uint64_t position = position_of(mapping->image, offset);

		if (lessons_rule_at(teacher->lessons, position, rule) != WALK_ON) {
			teach_around(teacher, mapping, offset);
			lessons_rule_at(teacher->lessons, position, rule);
		}
	}
	return true;
}

/* An image that has not been tried gets a range that has no chunks yet, so it is soon opened. */
static struct range range_of(const Teacher *teacher, const struct code *code,
                             const struct mapping *mapping)
{
	struct range range = { mapping->start, mapping->end, .flags = RANGE_WITHOUT_RULES };
	Image *image = mapping->image;

	if (!image) {
		range.flags |= code->anonymous_flags;
	} else if (image_file(image) ? may_have_rules(code, mapping)
	                             : !g_hash_table_contains(teacher->unreadable,
	                                                      GUINT_TO_POINTER(image_id(image)))) {
		range.bias = position_of(image, mapping->offset) - mapping->start;
		range.flags = 0;
	}
	return range;
}

struct range_builder {
	Teacher *teacher;
	const struct code *code;
};

/* Appends the mapping's range to teacher->items, or extends the last one. */
static bool append_range(const struct mapping *mapping, void *data)
{
	const struct range_builder *builder = data;
	GArray *items = builder->teacher->items;
	struct range range = range_of(builder->teacher, builder->code, mapping);
	struct range *last = items->len ? (struct range *)(items->data + items->len) - 1 : nullptr;

	if (last && last->end == range.start && last->bias == range.bias &&
	    last->flags == range.flags)
		last->end = range.end;
	else
		g_array_append_vals(items, &range, sizeof(range));
	return true;
}

/* Makes teacher->items the `spaces` block of `key`, unless the block has these contents. */
static void update_range_block(Teacher *teacher, uint64_t key)
{
	const struct shelf *spaces = &teacher->lessons->spaces;
	const GArray *items = teacher->items;
	uint64_t block_index = shelf_find(spaces, key);

	if (!block_index || spaces->words[block_index - 1] * sizeof(struct range) != items->len ||
	    memcmp(&spaces->words[block_index], items->data, items->len) != 0)
		shelve(teacher, &teacher->spaces, key, sizeof(struct range));
}

static void load_ranges(Teacher *teacher, const struct code *code, uint64_t key, uint64_t start,
                        uint64_t end)
{
	g_array_set_size(teacher->items, 0);
	layout_visit_range(code->layout, start, end, append_range,
	                   &(struct range_builder){ teacher, code });
	/* A search always reads one range. */
	if (!teacher->items->len)
		g_array_append_vals(teacher->items, &(struct range){}, sizeof(struct range));
	update_range_block(teacher, key);
}

static void load_region(Teacher *teacher, const struct code *code, uint64_t generation,
                        uint64_t address)
{
	uint64_t start = address - address % REGION_SIZE;

	load_ranges(teacher, code, hash_region_key(generation, address), start,
	            start + REGION_SIZE);
}

void teacher_teach_space(Teacher *teacher, const struct code *code, uint64_t generation,
                         const GArray *frames, uint64_t last_address)
{
	uint64_t previous_address = last_address;

	if (!code->layout)
		return;
	if (layout_count_mappings(code->layout) <= MAX_RANGES) {
		load_ranges(teacher, code, generation, 0, UINT64_MAX);
		return;
	}
	load_region(teacher, code, generation, last_address);
	for (guint i = 0; i < frames->len; i++) {
		uint64_t address = g_array_index(frames, uint64_t, i);

		if (address / REGION_SIZE != previous_address / REGION_SIZE)
			load_region(teacher, code, generation, address);
		previous_address = address;
	}
	/* Last, because loading a region may clear the table. */
	g_array_set_size(teacher->items, 0);
	update_range_block(teacher, generation);
}
