#include "symbol/symtab.h"

#include <string.h>

#include "binary/search.h"

#define CHUNK_SYMBOLS 4096
#define MAX_SYMBOLS (32 << 20)
#define MAX_NAME_LENGTH 65536
/* Far more than real aliases come to; it bounds the work on a table where all covers all. */
#define MAX_MATCHES_PER_QUERY 64
#define SPARE_MATCHES 65536
#define MAX_LABEL_REACH 256

struct table {
	const ElfFile *file;
	GElf_Shdr symbols, strings;
	size_t symbol_size;
	int64_t matches_left;
	bool is_unstripped;
};

/* Every symbol is looked up among the queries, so a table narrows each search to one or two. */
struct query_index {
	struct symbol_query *queries;
	size_t count;
	uint64_t lowest, buckets;
	unsigned int shift;
	uint32_t *firsts; /* by bucket of addresses: the first query in or after it */
};

static bool table_open(struct table *table, const ElfFile *file, Elf_Scn *section)
{
	bool wide = elf_file_header(file)->e_ident[EI_CLASS] == ELFCLASS64;

	*table = (struct table){ .file = file,
		                 .symbol_size = wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym) };
	return gelf_getshdr(section, &table->symbols) &&
	       (table->symbols.sh_type == SHT_SYMTAB || table->symbols.sh_type == SHT_DYNSYM) &&
	       gelf_getshdr(elf_getscn(elf_file_elf(file), table->symbols.sh_link),
	                    &table->strings) &&
	       table->strings.sh_type == SHT_STRTAB &&
	       !((table->symbols.sh_flags | table->strings.sh_flags) & SHF_COMPRESSED);
}

static GElf_Sym decode(const struct table *table, const void *bytes)
{
	const Elf32_Sym *narrow = bytes;

	if (table->symbol_size == sizeof(Elf64_Sym))
		return *(const Elf64_Sym *)bytes;
	return (GElf_Sym){ .st_name = narrow->st_name,
		           .st_info = narrow->st_info,
		           .st_shndx = narrow->st_shndx,
		           .st_value = narrow->st_value,
		           .st_size = narrow->st_size };
}

static char *read_name(const struct table *table, uint32_t offset)
{
	if (offset >= table->strings.sh_size)
		return nullptr;
	for (size_t size = 256; size <= MAX_NAME_LENGTH; size *= 16) {
		g_autofree char *text = g_malloc(size);
		size_t count = elf_file_read(table->file, table->strings.sh_offset + offset, text,
		                             MIN(size, table->strings.sh_size - offset));

		if (memchr(text, '\0', count))
			return *text && *text != '@' ? g_strdup(text) : nullptr;
	}
	return nullptr;
}

/* Cuts off "@VERSION" or "@@VERSION", and returns whether it was not the default version. */
static bool drop_version(char *name)
{
	char *at = strchr(name, '@');

	if (at)
		*at = '\0';
	return at && at[1] != '@';
}

/* Among aliases the lowest wins, which is the one that a programmer would have written. */
static unsigned int rank_of(const GElf_Sym *symbol, const char *name, bool is_old_version,
                            unsigned int wanted_type)
{
	unsigned int binding = GELF_ST_BIND(symbol->st_info);
	unsigned int underscores = MIN(strspn(name, "_"), 15);

	return (GELF_ST_TYPE(symbol->st_info) != wanted_type) << 8 | underscores << 4 |
	       (binding == STB_LOCAL) << 2 | is_old_version << 1 | (binding == STB_WEAK);
}

static bool is_better(const struct symbol_query *query, uint64_t start, unsigned int rank,
                      const char *name)
{
	if (!query->name || start != query->start)
		return !query->name || start > query->start;
	if (rank != query->rank)
		return rank < query->rank;
	if (strlen(name) != strlen(query->name))
		return strlen(name) < strlen(query->name);
	return strcmp(name, query->name) < 0;
}

static bool is_code(const GElf_Sym *symbol)
{
	unsigned int type = GELF_ST_TYPE(symbol->st_info);

	return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
	       (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE);
}

static bool is_in_section_of(const struct table *table, const GElf_Sym *symbol, uint64_t address)
{
	GElf_Shdr section;

	return gelf_getshdr(elf_getscn(elf_file_elf(table->file), symbol->st_shndx), &section) &&
	       address - section.sh_addr < section.sh_size;
}

/*
 * A symbol with no size covers the function that is known to start at it. Where no function can
 * have lost its symbol, it also covers a short stretch of assembly, as ld.so's _start does.
 */
static bool covers(const struct table *table, const GElf_Sym *symbol,
                   const struct symbol_query *query)
{
	uint64_t distance = query->address - symbol->st_value;

	if (symbol->st_size)
		return distance < symbol->st_size;
	/* The CFI of a signal handler's way back starts one byte early. */
	return symbol->st_value - query->function_start <= 1 ||
	       (table->is_unstripped && !query->is_in_eh_frame && distance < MAX_LABEL_REACH &&
	        is_in_section_of(table, symbol, query->address));
}

static struct query_index index_queries(struct symbol_query *queries, size_t count)
{
	struct query_index index = { queries, count, queries[0].address };
	uint64_t span = queries[count - 1].address - index.lowest;

	while (span >> index.shift > 4 * count)
		index.shift++;
	index.buckets = (span >> index.shift) + 1;
	index.firsts = g_new(uint32_t, index.buckets + 1);
	for (size_t bucket = 0, next = 0; bucket <= index.buckets; bucket++) {
		while (next < count &&
		       (queries[next].address - index.lowest) >> index.shift < bucket)
			next++;
		index.firsts[bucket] = next;
	}
	return index;
}

static size_t first_query_from(const struct query_index *index, uint64_t address)
{
	uint64_t bucket = (address - index->lowest) >> index->shift;

	if (address < index->lowest || bucket >= index->buckets)
		return address < index->lowest ? 0 : index->count;

	uint32_t first = index->firsts[bucket];

	return first + search_from(index->queries + first, index->firsts[bucket + 1] - first,
	                           sizeof(*index->queries), address);
}

static void offer(struct table *table, const GElf_Sym *symbol, const struct query_index *index)
{
	struct symbol_query *queries = index->queries;
	size_t next = first_query_from(index, symbol->st_value), count = index->count;

	if (next == count || !symbol->st_name || !covers(table, symbol, &queries[next]))
		return;

	g_autofree char *name = read_name(table, symbol->st_name);

	table->matches_left -= (int64_t)(name ? strlen(name) : MAX_NAME_LENGTH) / 256 + 1;
	/* "$x" and its kin mark the kind of what follows, on Arm and RISC-V. */
	if (!name || (name[0] == '$' && !symbol->st_size))
		return;

	bool is_old_version = drop_version(name);
	unsigned int rank = rank_of(symbol, name, is_old_version,
	                            queries[next].wants_ifunc ? STT_GNU_IFUNC : STT_FUNC);

	for (; next < count && covers(table, symbol, &queries[next]);
	     next++, table->matches_left--) {
		struct symbol_query *query = &queries[next];

		if (is_better(query, symbol->st_value, rank, name)) {
			g_free(query->name);
			query->name = g_strdup(name);
			query->start = symbol->st_value;
			query->rank = rank;
		}
	}
}

static void search_table(struct table *table, const struct query_index *index)
{
	size_t chunk_size = CHUNK_SYMBOLS * table->symbol_size;
	uint64_t size = MIN(table->symbols.sh_size, (uint64_t)MAX_SYMBOLS * table->symbol_size);
	g_autofree char *chunk = g_malloc(chunk_size);

	table->matches_left = (int64_t)index->count * MAX_MATCHES_PER_QUERY + SPARE_MATCHES;
	for (uint64_t done = 0; done < size && table->matches_left > 0; done += chunk_size) {
		size_t got = elf_file_read(table->file, table->symbols.sh_offset + done, chunk,
		                           MIN(chunk_size, size - done));

		for (size_t at = 0; at + table->symbol_size <= got; at += table->symbol_size) {
			GElf_Sym symbol = decode(table, chunk + at);

			if (is_code(&symbol))
				offer(table, &symbol, index);
		}
		if (got < chunk_size)
			break;
	}
}

void symtab_search(const ElfFile *file, struct symbol_query *queries, size_t count)
{
	if (!count)
		return;

	struct query_index index = index_queries(queries, count);
	struct table table;
	int tables = 0;

	for (Elf_Scn *section = nullptr;
	     tables < 2 && (section = elf_nextscn(elf_file_elf(file), section));) {
		if (table_open(&table, file, section)) {
			table.is_unstripped =
				elf_file_has_dwarf(file) && table.symbols.sh_type == SHT_SYMTAB;
			search_table(&table, &index);
			tables++;
		}
	}
	g_free(index.firsts);
}

char *symtab_name(const ElfFile *file, size_t section, uint64_t index)
{
	struct table table;
	Elf64_Sym bytes;

	if (!table_open(&table, file, elf_getscn(elf_file_elf(file), section)) ||
	    index >= table.symbols.sh_size / table.symbol_size ||
	    elf_file_read(file, table.symbols.sh_offset + index * table.symbol_size, &bytes,
	                  table.symbol_size) != table.symbol_size)
		return nullptr;

	char *name = read_name(&table, decode(&table, &bytes).st_name);

	if (name)
		drop_version(name);
	return name;
}
