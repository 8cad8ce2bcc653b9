/* Generates a block of BPF for each event, and the dispatch among those that differ. */
#include <linux/types.h>
#include <stddef.h>

#include "base/error.h"
#include "candidate.h"
#include "filter/state.h"

#define VALUE BPF_REG_1
#define VALUE_SLOT (-16)
#define AT(member) ((int)offsetof(struct candidate, member))

struct generator {
	const Filter *filter;
	const Event *event;
	Assembler *code;
	bool only_task_terms;
};

/* Where to go from a condition. `hopeful` is the one of the two that leads towards keeping. */
struct exits {
	Label holds, fails, hopeful;
};

static void emit_record_address(Assembler *code, unsigned offset)
{
	emit_load(code, sizeof(__u64), BPF_REG_3, CANDIDATE, AT(sample.record));
	emit_with_constant(code, BPF_ADD, BPF_REG_3, (int32_t)offset);
}

/* Loads the operand's own bytes into VALUE. */
static void emit_number(const struct generator *generator, const struct operand *operand)
{
	Assembler *code = generator->code;
	int spare_bits = 64 - 8 * (int)operand->size;

	if (operand->in_record &&
	    operand->offset + operand->size <= generator->filter->record_copy_size) {
		emit_load(code, operand->size, VALUE, CANDIDATE,
		          AT(record_copy) + (int)operand->offset);
	} else if (operand->in_record) {
		emit_address(code, BPF_REG_1, BPF_REG_10, VALUE_SLOT);
		emit_with_constant(code, BPF_MOV, BPF_REG_2, (int32_t)operand->size);
		emit_record_address(code, operand->offset);
		emit_call(code, BPF_FUNC_probe_read_kernel);
		emit_load(code, operand->size, VALUE, BPF_REG_10, VALUE_SLOT);
	} else {
		emit_load(code, operand->size, VALUE, CANDIDATE, (int)operand->offset);
	}
	if (operand->is_signed && spare_bits) {
		emit_with_constant(code, BPF_LSH, VALUE, spare_bits);
		emit_with_constant(code, BPF_ARSH, VALUE, spare_bits);
	}
}

/* Copies the operand's text into the candidate. Text that cannot be read comes out empty. */
static void emit_text(const struct generator *generator, const struct operand *operand, int offset,
                      unsigned size)
{
	Assembler *code = generator->code;

	if (operand->kind == FIELD_ARRAY) {
		emit_record_address(code, operand->offset);
	} else if (operand->kind == FIELD_DATA_LOC || operand->kind == FIELD_REL_LOC) {
		emit_number(generator, operand);
		emit_with_constant(code, BPF_AND, VALUE, UINT16_MAX);
		emit_record_address(
			code, operand->kind == FIELD_REL_LOC ? operand->offset + operand->size : 0);
		emit_with_register(code, BPF_ADD, BPF_REG_3, VALUE);
	} else {
		emit_number(generator, operand);
		emit_with_register(code, BPF_MOV, BPF_REG_3, VALUE);
	}
	emit_address(code, BPF_REG_1, CANDIDATE, offset);
	emit_with_constant(code, BPF_MOV, BPF_REG_2,
	                   (int32_t)MIN(size, operand_text_size(operand)));
	emit_call(code, operand->kind == FIELD_USER_STRING ? BPF_FUNC_probe_read_user_str
	                                                   : BPF_FUNC_probe_read_kernel_str);
}

static void emit_patterns(const struct generator *generator, const Check *check, Label matched)
{
	Assembler *code = generator->code;
	const struct operand *operand = &check->operand;
	unsigned offset = operand->offset, size = operand_text_size(operand);

	if (operand->in_record || operand->kind != FIELD_ARRAY) {
		offset = AT(scratch);
		emit_text(generator, operand, (int)offset, size);
	}
	for (unsigned i = 0; i < check->patterns->len; i++)
		pattern_emit(g_ptr_array_index(check->patterns, i), code, offset, size, matched);
}

static int jump_condition(enum comparison comparison, const struct operand *operand)
{
	static const int conditions[][2] = {
		[COMPARE_EQUAL] = { BPF_JEQ, BPF_JEQ },
		[COMPARE_UNEQUAL] = { BPF_JEQ, BPF_JEQ },
		[COMPARE_LESS] = { BPF_JLT, BPF_JSLT },
		[COMPARE_AT_MOST] = { BPF_JLE, BPF_JSLE },
		[COMPARE_GREATER] = { BPF_JGT, BPF_JSGT },
		[COMPARE_AT_LEAST] = { BPF_JGE, BPF_JSGE },
		[COMPARE_BITS] = { BPF_JSET, BPF_JSET },
	};

	return operand->type == OPERAND_CGROUP ? BPF_JSET
	                                       : conditions[comparison][operand->is_signed];
}

static void emit_ranges(const struct generator *generator, const Check *check,
                        enum comparison comparison, Label matched)
{
	Assembler *code = generator->code;
	const struct operand *operand = &check->operand;

	emit_number(generator, operand);
	for (unsigned i = 0; i < check->ranges->len; i++) {
		const struct range *range = &g_array_index(check->ranges, struct range, i);

		if (range->first == range->last || operand->type == OPERAND_CGROUP) {
			emit_jump_if(code, jump_condition(comparison, operand), VALUE, range->first,
			             matched);
			continue;
		}

		Label below = label_new(code);

		emit_jump_if(code, jump_condition(COMPARE_LESS, operand), VALUE, range->first,
		             below);
		emit_jump_if(code, jump_condition(COMPARE_AT_MOST, operand), VALUE, range->last,
		             matched);
		label_place(code, below);
	}
}

static bool is_about_task(const Node *term, const Event *event)
{
	struct operand operand;

	return operand_find(&operand, event, term->field.text, nullptr) && operand.is_about_task;
}

static void emit_term(const struct generator *generator, const Node *term, struct exits exits)
{
	Assembler *code = generator->code;

	if (generator->only_task_terms && !is_about_task(term, generator->event)) {
		emit_goto(code, exits.hopeful);
		return;
	}

	g_autoptr(Check) check = filter_check(generator->filter, term, generator->event);
	bool negated = term->comparison == COMPARE_UNEQUAL || term->comparison == COMPARE_NOT_GLOB;
	Label matched = negated ? exits.fails : exits.holds;

	if (check->operand.is_known_late) {
		emit_load(code, sizeof(__u32), VALUE, CANDIDATE, AT(unfinished));
		emit_jump_if(code, BPF_JNE, VALUE, 0, exits.hopeful);
	}
	if (check->operand.type == OPERAND_TEXT)
		emit_patterns(generator, check, matched);
	else
		emit_ranges(generator, check, term->comparison, matched);
	emit_goto(code, negated ? exits.holds : exits.fails);
}

static bool is_emitted(const struct generator *generator, const Node *node)
{
	return generator->only_task_terms || node_applies(node, generator->event);
}

/* Leaves by one of the exits, and never falls through. */
static void emit_node(const struct generator *generator, const Node *node, struct exits exits)
{
	if (node->kind == NODE_TERM) {
		emit_term(generator, node, exits);
		return;
	}
	if (node->kind == NODE_NOT) {
		emit_node(generator, node_child(node, 0),
		          (struct exits){ exits.fails, exits.holds, exits.hopeful });
		return;
	}

	bool hopes_to_hold = exits.hopeful == exits.holds;

	for (unsigned i = 0; i < node->children->len; i++) {
		struct exits inner = exits;
		Label next = label_new(generator->code);

		if (!is_emitted(generator, node_child(node, i)))
			continue;
		*(node->kind == NODE_AND ? &inner.holds : &inner.fails) = next;
		inner.hopeful = hopes_to_hold ? inner.holds : inner.fails;
		emit_node(generator, node_child(node, i), inner);
		label_place(generator->code, next);
	}
	emit_goto(generator->code, node->kind == NODE_AND ? exits.holds : exits.fails);
}

/* A sample stands for `period` hits. */
static void emit_weight(const struct generator *generator, const struct operand *operand)
{
	Assembler *code = generator->code;
	Label positive = label_new(code);

	if (operand->type == OPERAND_ABSENT)
		return;
	emit_number(generator, operand);
	if (operand->is_signed) {
		emit_jump_if(code, BPF_JSGE, VALUE, 0, positive);
		emit_with_constant(code, BPF_MOV, VALUE, 0);
		label_place(code, positive);
	}
	emit_load(code, sizeof(__u64), BPF_REG_2, CANDIDATE, AT(sample.period));
	emit_with_register(code, BPF_MUL, VALUE, BPF_REG_2);
	emit_store(code, sizeof(__u64), CANDIDATE, AT(sample.weight), VALUE);
}

static void emit_key(const struct generator *generator, const struct key *key)
{
	Assembler *code = generator->code;
	struct operand operand = filter_operand(key->field, generator->event);

	if (operand.type == OPERAND_TEXT) {
		emit_text(generator, &operand, AT(key_text), KEY_TEXT_SIZE);
		return;
	}
	if (operand.type == OPERAND_ABSENT)
		emit_with_constant(code, BPF_MOV, VALUE, 0);
	else
		emit_number(generator, &operand);
	emit_store(code, sizeof(__u64), CANDIDATE,
	           key->slot < 0 ? AT(key_text) : AT(key_numbers) + key->slot * (int)sizeof(__u64),
	           VALUE);
}

static GBytes *generate_block(const Filter *filter, const Event *event)
{
	g_autoptr(Assembler) code = assembler_new();
	struct generator generator = { filter, event, code };
	struct operand weight = filter_operand(filter->weight, event);
	Label drop = label_new(code);

	for (unsigned i = 0; i < filter->expressions->len; i++) {
		const struct expression *expression = g_ptr_array_index(filter->expressions, i);
		Label next = label_new(code);

		generator.only_task_terms = expression->is_shared && event->role == EVENT_CONTROL;
		if (expression->first <= event->index && event->index < expression->end &&
		    is_emitted(&generator, expression->root))
			emit_node(&generator, expression->root, (struct exits){ next, drop, next });
		label_place(code, next);
	}
	emit_weight(&generator, &weight);
	for (unsigned i = 0; i < filter->keys->len; i++)
		emit_key(&generator, &g_array_index(filter->keys, struct key, i));
	emit_return(code, 1);
	label_place(code, drop);
	emit_return(code, 0);

	GArray *instructions = assembler_finish(code);
	size_t size = instructions->len * sizeof(struct bpf_insn);

	return g_bytes_new_take(g_array_free(instructions, FALSE), size);
}

static void emit_block(Assembler *code, GBytes *block)
{
	size_t size;
	const struct bpf_insn *instructions = g_bytes_get_data(block, &size);

	for (size_t i = 0; i < size / sizeof(*instructions); i++)
		emit(code, instructions[i]);
}

static GArray *refuse_size(GError **error)
{
	(void)fail_usage(error,
	                 "the filters need over %d BPF instructions; shorten them, or use --bpf",
	                 MAX_FILTER_INSTRUCTIONS);
	return nullptr;
}

GArray *filter_compile(const Filter *filter, GError **error)
{
	g_autoptr(Assembler) code = assembler_new();
	g_autoptr(GPtrArray) blocks = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	Label labels[MAX_EVENTS] = {};
	unsigned current = 0;
	size_t total_size = 0;

	emit_with_register(code, BPF_MOV, CANDIDATE, BPF_REG_1);
	emit_load(code, sizeof(__u32), VALUE, CANDIDATE, AT(sample.event));
	for (unsigned i = 0; i < filter->events->events->len; i++) {
		const Event *event = event_list_get(filter->events, i);
		unsigned number = blocks->len;

		if (event->role == EVENT_SIBLING)
			continue;

		g_autoptr(GBytes) block = generate_block(filter, event);

		if (!g_ptr_array_find_with_equal_func(blocks, block, g_bytes_equal, &number)) {
			total_size += g_bytes_get_size(block);
			labels[number] = label_new(code);
			g_ptr_array_add(blocks, g_steal_pointer(&block));
		}
		if (total_size > MAX_FILTER_INSTRUCTIONS * sizeof(struct bpf_insn))
			return refuse_size(error);
		if (number != current)
			emit_jump_if(code, BPF_JLT, VALUE, i, labels[current]);
		current = number;
	}
	emit_goto(code, labels[current]);
	for (unsigned i = 0; i < blocks->len; i++) {
		label_place(code, labels[i]);
		emit_block(code, g_ptr_array_index(blocks, i));
	}

	g_autoptr(GArray) instructions = assembler_finish(code);

	return instructions->len > MAX_FILTER_INSTRUCTIONS ? refuse_size(error)
	                                                   : g_steal_pointer(&instructions);
}
