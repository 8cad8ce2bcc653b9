#include "binary/function_exits.h"

#include <inttypes.h>

#include "base/error.h"
#include "binary/code_region.h"
#include "binary/disassembler_arm64.h"

/* Beyond this many parts and tail callees, a jump is an escape. */
#define MAX_REGIONS 32
#define SCAN_CHUNK_SIZE 65536
/* A call that starts in a chunk ends within this many more bytes. */
#define SCAN_OVERLAP 4

struct ExitFinder {
	ElfFile *file;
	Disassembler *disassembler;
	FunctionIndex *index;
};

/* The search for one function's sites. */
struct exit_search {
	ExitFinder *finder;
	uint64_t function;
	GPtrArray *regions; /* CodeRegion, the function's own first */
	GArray *sites;      /* struct call_site */
	GError **error;
	/* For each region, how many of its exits have been handled. */
	unsigned handled_counts[MAX_REGIONS];
};

ExitFinder *exit_finder_new(ElfFile *file, GArray *symbols, GError **error)
{
	ExitFinder finder = { file, disassembler_new(elf_file_header(file)->e_machine, error) };

	if (!finder.disassembler)
		return nullptr;
	finder.index = function_index_new(file, symbols);
	return g_memdup2(&finder, sizeof(finder));
}

void exit_finder_free(ExitFinder *finder)
{
	function_index_free(finder->index);
	disassembler_free(finder->disassembler);
	g_free(finder);
}

/*
 * Linkers avoid Cortex-A53 errata by moving one instruction to a veneer, which then jumps back. It
 * has neither a symbol nor an FDE.
 */
static bool find_veneer(const ExitFinder *finder, uint64_t address, struct code_range *range)
{
	uint8_t code[2 * ARM64_INSTRUCTION_SIZE];
	struct instruction moved = { .address = address };
	struct instruction jump = { .address = address + ARM64_INSTRUCTION_SIZE };
	uint64_t offset;

	*range = (struct code_range){ address, address + sizeof(code) };
	return elf_file_header(finder->file)->e_machine == EM_AARCH64 &&
	       elf_file_address_to_offset(finder->file, address, &offset) &&
	       elf_file_read(finder->file, offset, code, sizeof(code)) == sizeof(code) &&
	       arm64_decode(code, sizeof(code), &moved) && moved.kind == INSTRUCTION_OTHER &&
	       arm64_decode(code + moved.size, moved.size, &jump) &&
	       jump.kind == INSTRUCTION_JUMP && jump.target && !jump.is_conditional;
}

/* Returns the unexplored region that contains `address`, or null if its extent is unknown. */
static CodeRegion *create_region(const ExitFinder *finder, uint64_t address)
{
	struct code_range range;

	if (function_index_is_plt(finder->index, address) ||
	    (!function_index_find_range(finder->index, address, &range) &&
	     !find_veneer(finder, address, &range)))
		return nullptr;
	/* Only a cold part starts with a frame, and a jump table may lead to any of its blocks. */
	return code_region_new(finder->disassembler, finder->file, range,
	                       function_index_has_landing_pads(finder->index, range.start) ||
	                               function_index_get_frame_state(finder->index, range.start) ==
	                                       FRAME_ALLOCATED);
}

static bool fail_to_follow(const struct exit_search *search, const CodeRegion *region,
                           uint64_t address)
{
	if (region)
		return fail_usage(search->error, "%s", region->failure);
	return fail_usage(search->error,
	                  "the code at 0x%" PRIx64 " has neither a sized symbol nor an FDE",
	                  address);
}

/*
 * Explores the code at `address` and adds its region to the search. If that is impossible, fails
 * if `is_required`, and otherwise clears *is_followed.
 */
static bool follow_address(struct exit_search *search, uint64_t address, bool is_required,
                           bool *is_followed)
{
	*is_followed = true;
	for (unsigned i = 0; i < search->regions->len; i++) {
		CodeRegion *known = search->regions->pdata[i];

		if (address >= known->range.start && address < known->range.end)
			return code_region_explore(known, address) ||
			       fail_to_follow(search, known, address);
	}
	if (search->regions->len == MAX_REGIONS) {
		*is_followed = false;
		return !is_required ||
		       fail_usage(search->error, "it jumps to over %d functions", MAX_REGIONS);
	}

	g_autoptr(CodeRegion) region = create_region(search->finder, address);

	/* Other callers enter at the start, and must see the same instruction boundaries. */
	if (region && code_region_explore(region, address) &&
	    code_region_explore(region, region->range.start)) {
		g_ptr_array_add(search->regions, g_steal_pointer(&region));
		return true;
	}
	*is_followed = false;
	return !is_required || fail_to_follow(search, region, address);
}

/* Returns the site, which is valid until the next one is added. */
static struct call_site *add_site(struct exit_search *search, enum call_site_kind kind,
                                  const struct instruction *instruction)
{
	struct call_site site = {
		.address = instruction->address,
		.function = search->function,
		.kind = kind,
		.condition = kind == CALL_SITE_REENTRY || kind == CALL_SITE_ESCAPE
		                     ? instruction->condition
		                     : JUMP_ALWAYS,
		.link_register =
			kind == CALL_SITE_RETURN ? instruction->link_register : ARM64_LINK_REGISTER,
		.is_go = function_index_is_go(search->finder->index, search->function),
	};

	g_array_append_val(search->sites, site);
	return &g_array_index(search->sites, struct call_site, search->sites->len - 1);
}

/* Older compilers describe no epilogue, so that the frame seems to last until the return. */
static bool describes_epilogues(FunctionIndex *index, const CodeRegion *region)
{
	for (unsigned i = 0; i < region->exits->len; i++) {
		const struct instruction *exit =
			&g_array_index(region->exits, struct instruction, i);

		if (exit->kind == INSTRUCTION_RETURN)
			return function_index_get_frame_state(index, exit->address) == FRAME_EMPTY;
	}
	return false;
}

static bool handle_jump(struct exit_search *search, const CodeRegion *region,
                        const struct instruction *jump)
{
	FunctionIndex *index = search->finder->index;
	/* A tail call has released the frame, so a jump with a frame stays within its function. */
	bool has_frame = function_index_get_frame_state(index, jump->address) == FRAME_ALLOCATED;
	bool is_required =
		!jump->size || (has_frame && !function_index_is_plt(index, jump->target));
	bool is_followed = false;

	if (jump->target == search->function && jump->is_probeable)
		add_site(search, CALL_SITE_REENTRY, jump);
	if (jump->target && !follow_address(search, jump->target, is_required, &is_followed))
		return false;
	if (is_followed || (!jump->target && has_frame && describes_epilogues(index, region)))
		return true;
	if (!jump->is_probeable)
		return fail_usage(search->error, "the tail call at 0x%" PRIx64 " cannot be probed",
		                  jump->address);

	struct call_site *site = add_site(search, CALL_SITE_ESCAPE, jump);

	if (jump->target_operand.kind != PROBE_ARG_NONE) {
		site->target = jump->target_operand;
		site->probed_start = region->range.start;
		site->probed_end = region->range.end;
	}
	return true;
}

/* Follows a cold part that only a jump table or an exception may lead to. */
static bool follow_cold_part(struct exit_search *search, const CodeRegion *region)
{
	FunctionIndex *index = search->finder->index;
	uint64_t successor = function_index_get_successor(index, region->range.start);
	bool is_followed;

	if (!successor || (!region->has_indirect_jump && !region->has_landing_pads))
		return true;

	bool is_cold_part = function_index_get_frame_state(index, successor) == FRAME_ALLOCATED;

	/* A cold part without a frame looks like a function; following one needlessly is harmless.
	 */
	return (!is_cold_part && !region->has_table_jump) ||
	       follow_address(search, successor, is_cold_part, &is_followed);
}

/* Following a jump can add exits to any region, so this repeats until none has a new one. */
static bool handle_exits(struct exit_search *search)
{
	for (unsigned i = 0; i < search->regions->len;) {
		const CodeRegion *region = search->regions->pdata[i];
		bool has_new_exits = search->handled_counts[i] < region->exits->len;

		if (!follow_cold_part(search, region))
			return false;
		while (search->handled_counts[i] < region->exits->len) {
			struct instruction exit = g_array_index(region->exits, struct instruction,
			                                        search->handled_counts[i]++);

			if (exit.kind == INSTRUCTION_RETURN)
				add_site(search, CALL_SITE_RETURN, &exit);
			else if (!handle_jump(search, region, &exit))
				return false;
		}
		i = has_new_exits ? 0 : i + 1;
	}
	return true;
}

/* Adds the instruction after `address`, if its region proves `address` to be a call. */
static void add_continuation(struct exit_search *search, uint64_t address)
{
	g_autoptr(CodeRegion) region = create_region(search->finder, address);
	struct instruction call, next;

	if (region && code_region_explore(region, region->range.start) &&
	    code_region_get_instruction(region, address, &call) &&
	    code_region_get_instruction(region, address + call.size, &next) &&
	    (next.is_probeable || next.is_conditional))
		add_site(search, CALL_SITE_CONTINUATION, &next);
}

/* Appends to `calls` the addresses in `segment` at which the bytes encode a call of the function.
 */
static void scan_segment(const struct exit_search *search, const GElf_Phdr *segment, GArray *calls)
{
	const ExitFinder *finder = search->finder;
	g_autofree uint8_t *code = g_malloc(SCAN_CHUNK_SIZE + SCAN_OVERLAP);

	for (uint64_t start = 0; start < segment->p_filesz; start += SCAN_CHUNK_SIZE) {
		size_t size = elf_file_read(
			finder->file, segment->p_offset + start, code,
			MIN(segment->p_filesz - start, SCAN_CHUNK_SIZE + SCAN_OVERLAP));

		if (!size)
			return;
		for (size_t offset = 0; calls->len < MAX_CONTINUATIONS; offset++) {
			offset = disassembler_find_call(finder->disassembler, code, size,
			                                segment->p_vaddr + start, offset,
			                                search->function);
			if (offset >= MIN(size, SCAN_CHUNK_SIZE))
				break;

			uint64_t address = segment->p_vaddr + start + offset;

			g_array_append_val(calls, address);
		}
	}
}

static void add_continuations(struct exit_search *search)
{
	g_autoptr(GArray) calls = g_array_new(false, false, sizeof(uint64_t));
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf_file_elf(search->finder->file), i, &segment); i++) {
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			scan_segment(search, &segment, calls);
	}
	for (unsigned i = 0; i < calls->len; i++)
		add_continuation(search, g_array_index(calls, uint64_t, i));
}

/* Gives a function that has escapes its continuations, and tells each escape where they are. */
static void link_escapes(struct exit_search *search)
{
	unsigned exit_count = search->sites->len;
	bool has_searched = false;

	for (unsigned i = 0; i < exit_count; i++) {
		if (g_array_index(search->sites, struct call_site, i).kind != CALL_SITE_ESCAPE)
			continue;
		if (!has_searched)
			add_continuations(search);
		has_searched = true;

		struct call_site *escape = &g_array_index(search->sites, struct call_site, i);

		escape->continuation_offset = exit_count - i;
		escape->continuation_count = search->sites->len - exit_count;
	}
}

GArray *exit_finder_list_sites(ExitFinder *finder, uint64_t address, GArray *ranges, GError **error)
{
	g_autoptr(GPtrArray) regions =
		g_ptr_array_new_with_free_func((GDestroyNotify)code_region_free);
	g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct call_site));
	struct exit_search search = { finder, address, regions, sites, error };
	bool is_followed;

	add_site(&search, CALL_SITE_ENTRY, &(struct instruction){ .address = address });
	if (!follow_address(&search, address, true, &is_followed) || !handle_exits(&search))
		return nullptr;
	link_escapes(&search);
	for (unsigned i = 0; ranges && i < regions->len; i++)
		g_array_append_val(ranges, ((CodeRegion *)regions->pdata[i])->range);
	return g_steal_pointer(&sites);
}
