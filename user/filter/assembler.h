/* Builds BPF code with labels. What cannot be reached is left out, as the verifier refuses it. */
#pragma once

#include <glib.h>
#include <linux/bpf.h>
#include <stdint.h>

/* The candidate, in all generated code. */
#define CANDIDATE BPF_REG_6

typedef struct Assembler Assembler;
typedef unsigned Label;

Assembler *assembler_new(void);
void assembler_free(Assembler *code);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Assembler, assembler_free)

/* The instructions (struct bpf_insn), with their jumps resolved. The caller owns them. */
GArray *assembler_finish(const Assembler *code);

Label label_new(Assembler *code);
void label_place(Assembler *code, Label label);

void emit(Assembler *code, struct bpf_insn instruction);

/* 64-bit arithmetic, or BPF_MOV. */
void emit_with_register(Assembler *code, int operation, int target, int source);
void emit_with_constant(Assembler *code, int operation, int target, int32_t constant);

/* target = base + offset */
void emit_address(Assembler *code, int target, int base, int32_t offset);

/* `size` is in bytes. */
void emit_load(Assembler *code, unsigned size, int target, int base, int offset);
void emit_store(Assembler *code, unsigned size, int base, int offset, int source);

void emit_call(Assembler *code, enum bpf_func_id helper);
void emit_return(Assembler *code, int32_t result);
void emit_goto(Assembler *code, Label label);

/* Jumps if `source CONDITION constant` holds, for a condition such as BPF_JEQ. May change R5. */
void emit_jump_if(Assembler *code, int condition, int source, uint64_t constant, Label label);
