/* The layouts are those of Linux's tools/perf/Documentation/jitdump-specification.txt. */
#include "runtime/jitdump.h"

#include "binary/search.h"

#define MAGIC 0x4a695444
#define FLAG_ARCH_TIMESTAMP 1
#define RECORD_LOAD 0
#define RECORD_MOVE 1
#define MAX_NAME_LENGTH 4096
#define WORK_PER_RECORD 128

struct file_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct record {
	uint32_t type, size;
	uint64_t time;
};

struct load {
	uint32_t pid, tid;
	uint64_t vma, address, size, index;
	/* The name and the code follow. */
};

struct move {
	uint32_t pid, tid;
	uint64_t vma, old_address, address, size, index;
};

/* The latest record so far to cover a query. */
struct answer {
	uint64_t time;
	uint32_t name; /* a file offset; 0 if unknown */
	bool is_set;
};

struct reader {
	FILE *file;
	bool has_our_clock;
	const struct jit_query *queries;
	struct answer *answers;
	size_t count;
	GArray *loads; /* of struct loaded, for the records that move code */
	uint64_t work;
};

struct loaded {
	uint64_t index;
	uint32_t name;
};

static void cover(struct reader *reader, uint64_t start, uint64_t size, struct answer answer)
{
	const struct jit_query *queries = reader->queries;

	for (size_t i = search_from(queries, reader->count, sizeof(*queries), start);
	     i < reader->count && queries[i].address - start < size; i++) {
		struct answer *best = &reader->answers[i];

		reader->work += JIT_WORK_PER_ANSWER;
		/* By another clock, only an address that was never reused has a sure name. */
		if (!reader->has_our_clock)
			*best = best->is_set ? (struct answer){ .is_set = true } : answer;
		else if (answer.time <= queries[i].time && answer.time >= best->time)
			*best = answer;
	}
}

static void read_record(struct reader *reader, const struct record *record, uint32_t body)
{
	struct answer answer = { .time = record->time, .is_set = true };
	struct load load;
	struct move move;

	if (record->type == RECORD_LOAD && record->size > sizeof(*record) + sizeof(load) &&
	    fread(&load, sizeof(load), 1, reader->file)) {
		struct loaded loaded = { load.index, body + sizeof(load) };

		answer.name = loaded.name;
		g_array_append_val(reader->loads, loaded);
		cover(reader, load.address, load.size, answer);
	} else if (record->type == RECORD_MOVE && record->size >= sizeof(*record) + sizeof(move) &&
	           fread(&move, sizeof(move), 1, reader->file)) {
		const struct loaded *loaded = search_floor(reader->loads->data, reader->loads->len,
		                                           sizeof(*loaded), move.index);

		answer.name = loaded && loaded->index == move.index ? loaded->name : 0;
		cover(reader, move.address, move.size, answer);
	}
}

/* Reading on costs less than seeking, which is a system call even within the buffer. */
static bool advance(FILE *file, uint64_t distance)
{
	char skipped[BUFSIZ];

	return distance <= sizeof(skipped) ? fread(skipped, 1, distance, file) == distance
	                                   : fseeko(file, (off_t)distance, SEEK_CUR) == 0;
}

/* Returns false if the file is too large to be read to its end. */
static bool read_records(struct reader *reader, uint64_t offset)
{
	struct record record;

	while (advance(reader->file, offset - ftello(reader->file)) &&
	       fread(&record, sizeof(record), 1, reader->file) && record.size >= sizeof(record)) {
		reader->work += WORK_PER_RECORD;
		if (reader->work > JIT_MAX_WORK || offset + record.size > UINT32_MAX)
			return false;
		read_record(reader, &record, offset + sizeof(record));
		offset += record.size;
	}
	return true;
}

static char *read_name(FILE *file, uint32_t offset)
{
	char name[MAX_NAME_LENGTH];
	size_t count = fseeko(file, offset, SEEK_SET) ? 0 : fread(name, 1, sizeof(name), file);

	/* Unless it is long, a name with no end is still being written. */
	if (!count || !*name || (count < sizeof(name) && !memchr(name, '\0', count)))
		return nullptr;
	return g_strndup(name, count);
}

void jitdump_search(FILE *file, struct jit_query *queries, size_t count)
{
	struct file_header header;

	if (!fread(&header, sizeof(header), 1, file) || header.magic != MAGIC ||
	    header.size < sizeof(header))
		return;

	g_autofree struct answer *answers = g_new0(struct answer, count);
	g_autoptr(GArray) loads = g_array_new(false, false, sizeof(struct loaded));
	struct reader reader = { .file = file,
		                 .has_our_clock = !(header.flags & FLAG_ARCH_TIMESTAMP),
		                 .queries = queries,
		                 .answers = answers,
		                 .count = count,
		                 .loads = loads };

	if (!read_records(&reader, header.size))
		return;
	for (size_t i = 0; i < count; i++) {
		if (answers[i].name)
			queries[i].name = read_name(file, answers[i].name);
	}
}
