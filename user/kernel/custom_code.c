#include "kernel/custom_code.h"

#include <glib.h>

/* Appends `epilogue`, and replaces each exit with a jump to it. No instruction moves. */
static void append_epilogue(struct bpf_program *program, const struct bpf_insn *epilogue,
                            unsigned instruction_count)
{
	g_autoptr(GArray) code = g_array_new(FALSE, FALSE, sizeof(struct bpf_insn));

	g_array_append_vals(code, bpf_program__insns(program), bpf_program__insn_cnt(program));
	for (unsigned i = 0; i < code->len; i++) {
		struct bpf_insn *instruction = &g_array_index(code, struct bpf_insn, i);

		if (instruction->code == (BPF_JMP | BPF_EXIT))
			*instruction = (struct bpf_insn){ BPF_JMP | BPF_JA,
				                          .off = (int16_t)(code->len - i - 1) };
	}
	g_array_append_vals(code, epilogue, instruction_count);
	bpf_program__set_insns(program, (struct bpf_insn *)code->data, code->len);
}

void custom_code_force_result(struct bpf_program *program)
{
	const struct bpf_insn epilogue[] = { { BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 1 },
		                             { BPF_JMP | BPF_EXIT } };

	append_epilogue(program, epilogue, G_N_ELEMENTS(epilogue));
}

void custom_code_disable_private_stack(struct bpf_program *program)
{
	const struct bpf_insn epilogue[] = { { BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 0 },
		                             { BPF_JMP | BPF_JEQ, BPF_REG_0, .off = 1 },
		                             { BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		                             { BPF_JMP | BPF_EXIT } };

	append_epilogue(program, epilogue, G_N_ELEMENTS(epilogue));
}

bool custom_code_may_read_context(const struct bpf_program *program)
{
	const struct bpf_insn *code = bpf_program__insns(program);

	for (size_t i = 0; i < bpf_program__insn_cnt(program); i++) {
		unsigned class = BPF_CLASS(code[i].code);

		/* No helper returns a register of a context that is its first argument. */
		if (code[i].code == (BPF_JMP | BPF_CALL))
			return code[i].src_reg != 0;
		if (class == BPF_JMP || class == BPF_JMP32)
			return code[i].code != (BPF_JMP | BPF_EXIT);
		if (code[i].src_reg == BPF_REG_1 && class != BPF_LD)
			return true;
		if (code[i].dst_reg == BPF_REG_1)
			return class != BPF_LD && class != BPF_LDX &&
			       ((class != BPF_ALU && class != BPF_ALU64) ||
			        BPF_OP(code[i].code) != BPF_MOV);
	}
	return true;
}
