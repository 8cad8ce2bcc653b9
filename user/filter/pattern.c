/*
 * The stars cut a glob into runs of fixed length. The first must match at the start, and each other
 * at the first place where it can. The last run ends with the NUL, which nothing else matches, so
 * the text's length is never needed.
 */
#include "filter/pattern.h"

#include <string.h>

#define MISMATCH BPF_REG_0
#define RUN_START BPF_REG_3
#define POSITION BPF_REG_4
#define POSITION_SLOT (-1)

/* What one byte may be. */
struct atom {
	bool follows_star;
	bool is_literal;
	unsigned char literal;
	uint32_t allowed[256 / 32];
};

struct Pattern {
	GArray *atoms;
	bool ends_with_star;
};

static bool allows(const struct atom *atom, unsigned byte)
{
	return byte > 0 && byte < 256 && (atom->allowed[byte / 32] >> byte % 32 & 1);
}

/* Reads what follows a '['. Returns its end, or null if it is never closed. */
static const unsigned char *parse_class(const unsigned char *text, struct atom *atom)
{
	bool negated = *text == '!' || *text == '^';

	text += negated;
	do {
		text += *text == '\\';
		if (!*text)
			return nullptr;

		unsigned first = *text++, last = first;

		if (*text == '-' && text[1] && text[1] != ']') {
			last = text[1];
			text += 2;
		}
		for (unsigned byte = first; byte <= last; byte++)
			atom->allowed[byte / 32] |= 1U << byte % 32;
	} while (*text != ']');
	for (size_t i = 0; negated && i < G_N_ELEMENTS(atom->allowed); i++)
		atom->allowed[i] = ~atom->allowed[i];
	return text + 1;
}

static const unsigned char *parse_atom(const unsigned char *text, bool is_glob, struct atom *atom)
{
	const unsigned char *end;

	if (is_glob && *text == '?') {
		memset(atom->allowed, 0xff, sizeof(atom->allowed));
		return text + 1;
	}
	if (is_glob && *text == '[' && (end = parse_class(text + 1, atom)))
		return end;
	text += is_glob && *text == '\\' && text[1];
	atom->is_literal = true;
	atom->literal = *text;
	return text + 1;
}

Pattern *pattern_new(const char *text, bool is_glob)
{
	Pattern *pattern = g_new0(Pattern, 1);
	const unsigned char *next = (const unsigned char *)text;
	struct atom atom;

	pattern->atoms = g_array_new(FALSE, FALSE, sizeof(struct atom));
	do {
		size_t stars = is_glob ? strspn((const char *)next, "*") : 0;

		atom = (struct atom){ .follows_star = stars };
		next = parse_atom(next + stars, is_glob, &atom);
		g_array_append_val(pattern->atoms, atom);
	} while (!atom.is_literal || atom.literal);
	pattern->ends_with_star = atom.follows_star;
	return pattern;
}

void pattern_free(Pattern *pattern)
{
	g_array_unref(pattern->atoms);
	g_free(pattern);
}

size_t pattern_min_length(const Pattern *pattern)
{
	return pattern->atoms->len - 1;
}

/* Compares up to four literal bytes at once, and returns how many. */
static unsigned emit_literals(Assembler *code, const struct atom *atoms, unsigned count, int offset)
{
	unsigned length = 1;
	uint32_t bytes = 0;

	while (length < MIN(count, sizeof(bytes)) && atoms[length].is_literal)
		length++;
	length -= length == 3;
	for (unsigned i = 0; i < length; i++)
		bytes |= (uint32_t)atoms[i].literal << 8 * i;
	emit_load(code, length, BPF_REG_1, RUN_START, offset);
	emit(code, (struct bpf_insn){ BPF_ALU | BPF_XOR, BPF_REG_1, .imm = (int32_t)bytes });
	emit_with_register(code, BPF_OR, MISMATCH, BPF_REG_1);
	return length;
}

/* R2 stays negative while the byte is outside every range so far. */
static void emit_class(Assembler *code, const struct atom *atom, int offset)
{
	emit_with_constant(code, BPF_MOV, BPF_REG_2, -1);
	for (int first = 1; first < 256; first++) {
		int last = first;

		if (!allows(atom, first))
			continue;
		while (allows(atom, last + 1))
			last++;
		emit_load(code, 1, BPF_REG_1, RUN_START, offset);
		emit_with_constant(code, BPF_MOV, BPF_REG_5, last);
		emit_with_register(code, BPF_SUB, BPF_REG_5, BPF_REG_1);
		emit_with_constant(code, BPF_SUB, BPF_REG_1, first);
		emit_with_register(code, BPF_OR, BPF_REG_1, BPF_REG_5);
		emit_with_register(code, BPF_AND, BPF_REG_2, BPF_REG_1);
		first = last;
	}
	emit_with_constant(code, BPF_RSH, BPF_REG_2, 63);
	emit_with_register(code, BPF_OR, MISMATCH, BPF_REG_2);
}

/*
 * Leaves 0 in MISMATCH if the run matches. It has no branch, which keeps the verifier's work small.
 */
static void emit_run(Assembler *code, const struct atom *atoms, unsigned count, unsigned offset)
{
	emit_with_constant(code, BPF_MOV, MISMATCH, 0);
	for (unsigned i = 0; i < count;) {
		if (atoms[i].is_literal) {
			i += emit_literals(code, atoms + i, count - i, (int)(offset + i));
		} else {
			emit_class(code, &atoms[i], (int)(offset + i));
			i++;
		}
	}
}

/*
 * The position passes from one search to the next through a byte of the stack, whose value the
 * verifier does not follow. It then checks each loop once, not once for each place that it may
 * start.
 */
static void emit_search(Assembler *code, const struct atom *atoms, unsigned count, unsigned offset,
                        unsigned size, Label failed)
{
	Label loop = label_new(code), next = label_new(code), found = label_new(code);

	emit_load(code, 1, POSITION, BPF_REG_10, POSITION_SLOT);
	label_place(code, loop);
	emit_jump_if(code, BPF_JGT, POSITION, size - count, failed);
	emit_with_register(code, BPF_MOV, RUN_START, CANDIDATE);
	emit_with_register(code, BPF_ADD, RUN_START, POSITION);
	emit_run(code, atoms, count, offset);
	emit_jump_if(code, BPF_JNE, MISMATCH, 0, next);
	emit_with_constant(code, BPF_ADD, POSITION, (int32_t)count);
	emit_store(code, 1, BPF_REG_10, POSITION_SLOT, POSITION);
	emit_goto(code, found);

	label_place(code, next);
	emit_load(code, 1, BPF_REG_1, RUN_START, (int)offset);
	emit_with_constant(code, BPF_ADD, POSITION, 1);
	emit_jump_if(code, BPF_JNE, BPF_REG_1, 0, loop);
	emit_goto(code, failed);
	label_place(code, found);
}

static unsigned run_end(const struct atom *atoms, unsigned start, unsigned count)
{
	while (start < count && !atoms[start].follows_star)
		start++;
	return start;
}

void pattern_emit(const Pattern *pattern, Assembler *code, unsigned offset, unsigned size,
                  Label matched)
{
	const struct atom *atoms = (struct atom *)pattern->atoms->data;
	unsigned count = pattern->atoms->len - pattern->ends_with_star;
	unsigned end = run_end(atoms, 0, count);
	Label failed = label_new(code);

	if (end) {
		emit_with_register(code, BPF_MOV, RUN_START, CANDIDATE);
		emit_run(code, atoms, end, offset);
		emit_jump_if(code, BPF_JNE, MISMATCH, 0, failed);
	}
	if (end < count) {
		emit_with_constant(code, BPF_MOV, POSITION, (int32_t)end);
		emit_store(code, 1, BPF_REG_10, POSITION_SLOT, POSITION);
	}
	for (unsigned start = end; start < count; start = end) {
		end = run_end(atoms, start + 1, count);
		emit_search(code, atoms + start, end - start, offset, size, failed);
	}
	emit_goto(code, matched);
	label_place(code, failed);
}
