/* Decodes the length and the control flow of x86-64 and arm64 instructions. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "call_site.h"

typedef struct Disassembler Disassembler;

enum instruction_kind {
	INSTRUCTION_OTHER,
	INSTRUCTION_NOP,
	INSTRUCTION_TRAP, /* execution does not continue after it */
	INSTRUCTION_CALL,
	INSTRUCTION_JUMP,
	INSTRUCTION_RETURN,
};

struct instruction {
	uint64_t address;
	uint64_t target;       /* of a direct call or jump; otherwise 0 */
	uint64_t data_address; /* the address in a memory operand, if it is constant; otherwise 0 */
	struct probe_arg target_operand; /* of an indirect jump, unless it reads a fixed address */
	enum instruction_kind kind;
	uint8_t size;
	uint8_t data_size;     /* the bytes at data_address that are certain to be data */
	uint8_t condition;     /* as call_site.condition */
	uint8_t link_register; /* as call_site.link_register */
	bool is_conditional;
	bool is_table_jump; /* marked `notrack`, which compilers do only for a switch */
	bool is_probeable;  /* the kernel accepts a uprobe here, and BPF can evaluate `condition` */
};

/* `machine` is an ELF e_machine. The first call for x86-64 loads Capstone. */
Disassembler *disassembler_new(unsigned machine, GError **error);
void disassembler_free(Disassembler *disassembler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Disassembler, disassembler_free)

/* Returns false unless the `size` bytes at `code` start with an instruction of known length. */
bool disassembler_decode(Disassembler *disassembler, const uint8_t *code, size_t size,
                         uint64_t address, struct instruction *instruction);

/*
 * Returns the first offset from `offset` on at which the bytes of `code`, located at `address`,
 * encode a direct call of `target`, or `size`. The offset need not be an instruction boundary.
 */
size_t disassembler_find_call(const Disassembler *disassembler, const uint8_t *code, size_t size,
                              uint64_t address, size_t offset, uint64_t target);
