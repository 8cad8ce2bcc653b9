#include "filter/assembler.h"

struct label {
	unsigned position;
	bool is_used;
};

struct jump {
	unsigned position;
	Label label;
};

struct Assembler {
	GArray *instructions, *labels, *jumps;
	bool is_reachable;
	unsigned last_label_position;
};

Assembler *assembler_new(void)
{
	Assembler *code = g_new0(Assembler, 1);

	code->instructions = g_array_new(FALSE, FALSE, sizeof(struct bpf_insn));
	code->labels = g_array_new(FALSE, TRUE, sizeof(struct label));
	code->jumps = g_array_new(FALSE, FALSE, sizeof(struct jump));
	code->is_reachable = true;
	return code;
}

void assembler_free(Assembler *code)
{
	g_array_unref(code->instructions);
	g_array_unref(code->labels);
	g_array_unref(code->jumps);
	g_free(code);
}

static struct label *label_of(const Assembler *code, Label label)
{
	return &g_array_index(code->labels, struct label, label);
}

GArray *assembler_finish(const Assembler *code)
{
	GArray *instructions = g_array_copy(code->instructions);

	for (unsigned i = 0; i < code->jumps->len; i++) {
		const struct jump *jump = &g_array_index(code->jumps, struct jump, i);

		g_array_index(instructions, struct bpf_insn, jump->position).off =
			(int16_t)(label_of(code, jump->label)->position - jump->position - 1);
	}
	return instructions;
}

Label label_new(Assembler *code)
{
	return g_array_set_size(code->labels, code->labels->len + 1)->len - 1;
}

/* Most terms end with a jump to what comes next. */
static void drop_jump_to_here(Assembler *code, Label label)
{
	unsigned end = code->instructions->len;

	if (code->jumps->len == 0 || code->last_label_position == end)
		return;

	const struct jump *last = &g_array_index(code->jumps, struct jump, code->jumps->len - 1);

	if (last->label == label && last->position == end - 1) {
		g_array_set_size(code->instructions, end - 1);
		g_array_set_size(code->jumps, code->jumps->len - 1);
	}
}

void label_place(Assembler *code, Label label)
{
	drop_jump_to_here(code, label);
	label_of(code, label)->position = code->last_label_position = code->instructions->len;
	code->is_reachable |= label_of(code, label)->is_used;
}

void emit(Assembler *code, struct bpf_insn instruction)
{
	if (code->is_reachable)
		g_array_append_val(code->instructions, instruction);
}

void emit_with_register(Assembler *code, int operation, int target, int source)
{
	emit(code, (struct bpf_insn){ BPF_ALU64 | operation | BPF_X, target, source });
}

void emit_with_constant(Assembler *code, int operation, int target, int32_t constant)
{
	emit(code, (struct bpf_insn){ BPF_ALU64 | operation, target, .imm = constant });
}

void emit_address(Assembler *code, int target, int base, int32_t offset)
{
	emit_with_register(code, BPF_MOV, target, base);
	emit_with_constant(code, BPF_ADD, target, offset);
}

static int size_code(unsigned size)
{
	static const int codes[] = { [1] = BPF_B, [2] = BPF_H, [4] = BPF_W, [8] = BPF_DW };

	return codes[size];
}

void emit_load(Assembler *code, unsigned size, int target, int base, int offset)
{
	emit(code, (struct bpf_insn){ BPF_LDX | BPF_MEM | size_code(size), target, base,
	                              (int16_t)offset });
}

void emit_store(Assembler *code, unsigned size, int base, int offset, int source)
{
	emit(code, (struct bpf_insn){ BPF_STX | BPF_MEM | size_code(size), base, source,
	                              (int16_t)offset });
}

void emit_call(Assembler *code, enum bpf_func_id helper)
{
	emit(code, (struct bpf_insn){ BPF_JMP | BPF_CALL, .imm = helper });
}

void emit_return(Assembler *code, int32_t result)
{
	emit_with_constant(code, BPF_MOV, BPF_REG_0, result);
	emit(code, (struct bpf_insn){ BPF_JMP | BPF_EXIT });
	code->is_reachable = false;
}

static void emit_jump(Assembler *code, struct bpf_insn instruction, Label label)
{
	struct jump jump = { code->instructions->len, label };

	if (!code->is_reachable)
		return;
	g_array_append_val(code->jumps, jump);
	label_of(code, label)->is_used = true;
	emit(code, instruction);
}

void emit_goto(Assembler *code, Label label)
{
	emit_jump(code, (struct bpf_insn){ BPF_JMP | BPF_JA }, label);
	code->is_reachable = false;
}

void emit_jump_if(Assembler *code, int condition, int source, uint64_t constant, Label label)
{
	int32_t low = (int32_t)constant;

	if ((int64_t)constant == low) {
		emit_jump(code, (struct bpf_insn){ BPF_JMP | condition, source, .imm = low },
		          label);
		return;
	}
	emit(code, (struct bpf_insn){ BPF_LD | BPF_DW, BPF_REG_5, .imm = low });
	emit(code, (struct bpf_insn){ .imm = (int32_t)(constant >> 32) });
	emit_jump(code, (struct bpf_insn){ BPF_JMP | condition | BPF_X, source, BPF_REG_5 }, label);
}
