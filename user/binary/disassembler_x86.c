/* Capstone is large, so it is loaded on demand. */
#include "binary/disassembler_x86.h"

#include <capstone/capstone.h>
#include <dlfcn.h>

#include "base/error.h"
#include "binary/cursor.h"

#define LIBRARY_NAME "libcapstone.so." G_STRINGIFY(CS_API_MAJOR)
#define CAPSTONE(decoder, function) ((typeof(function) *)dlsym((decoder)->library, #function))

#define MAX_INSTRUCTION_SIZE 15
#define OPCODE_CALL 0xe8
#define PREFIX_LOCK 0xf0
#define PREFIX_NOTRACK 0x3e

struct X86Decoder {
	void *library;
	bool (*disassemble)(csh handle, const uint8_t **code, size_t *size, uint64_t *address,
	                    cs_insn *decoded);
	csh handle;
	cs_insn *decoded;
};

X86Decoder *x86_decoder_new(GError **error)
{
	X86Decoder decoder = { .library = dlopen(LIBRARY_NAME, RTLD_LAZY) };

	if (!decoder.library) {
		(void)fail(error, "cannot load Capstone (%s); install libcapstone%d", dlerror(),
		           CS_API_MAJOR);
		return nullptr;
	}
	if (CAPSTONE(&decoder, cs_open)(CS_ARCH_X86, CS_MODE_64, &decoder.handle) != CS_ERR_OK) {
		(void)fail(error, LIBRARY_NAME " was built without x86; install a complete build");
		return nullptr;
	}
	CAPSTONE(&decoder, cs_option)(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);
	decoder.disassemble = CAPSTONE(&decoder, cs_disasm_iter);
	decoder.decoded = CAPSTONE(&decoder, cs_malloc)(decoder.handle);
	return g_memdup2(&decoder, sizeof(decoder));
}

void x86_decoder_free(X86Decoder *decoder)
{
	CAPSTONE(decoder, cs_free)(decoder->decoded, 1);
	CAPSTONE(decoder, cs_close)(&decoder->handle);
	g_free(decoder);
}

static bool is_one_of(uint8_t byte, const char *set)
{
	return byte && strchr(set, byte);
}

/* Returns the number of legacy and REX prefixes. */
static size_t count_prefixes(const uint8_t *code, size_t size)
{
	size_t count = 0;

	while (count < size &&
	       (is_one_of(code[count], "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3") ||
	        (code[count] & 0xf0) == 0x40))
		count++;
	return count;
}

/* Reads an escape sequence or a VEX or EVEX prefix. Returns its opcode map, or 0 for none. */
static unsigned read_opcode_map(struct cursor *cursor, bool *is_vector)
{
	uint8_t first = cursor_u8(cursor);
	unsigned map;

	*is_vector = first != 0x0f;
	switch (first) {
	case 0x0f:
		if (!cursor->left || !is_one_of(*cursor->next, "\x38\x3a"))
			return 1;
		return cursor_u8(cursor) == 0x38 ? 2 : 3;
	case 0xc5:
		cursor_take(cursor, 1);
		return 1;
	case 0xc4:
		map = cursor_u8(cursor) & 31;
		cursor_take(cursor, 1);
		return map;
	case 0x62:
		map = cursor_u8(cursor) & 7;
		cursor_take(cursor, 2);
		return map;
	default:
		return 0;
	}
}

/*
 * Decodes the encodings whose length follows from their format: VEX, EVEX, the three-byte opcodes,
 * and the opcode groups that extensions add to. Capstone 4 rejects or misreads many of them.
 */
static bool decode_by_format(const uint8_t *code, size_t size, size_t prefix_count,
                             struct instruction *instruction)
{
	struct cursor cursor = cursor_at(code, size, prefix_count);
	bool is_vector;
	unsigned map = read_opcode_map(&cursor, &is_vector);
	uint8_t opcode = cursor_u8(&cursor);
	bool is_relative = false;
	int32_t displacement = 0;

	/* Maps 4 and 7 (APX) have immediates of several sizes. */
	if (!map || map == 4 || map > 6 ||
	    (map == 1 && !is_vector && !is_one_of(opcode, "\x01\x1e\xae\xc7")))
		return false;
	/* Only vzeroupper and vzeroall have no ModRM byte. */
	if (map != 1 || opcode != 0x77) {
		uint8_t modrm = cursor_u8(&cursor), mode = modrm >> 6, base = modrm & 7;

		is_relative = mode == 0 && base == 5;
		if (mode != 3 && base == 4)
			base = cursor_u8(&cursor) & 7;
		if (mode == 2 || (mode == 0 && base == 5))
			displacement = cursor_s32(&cursor);
		else if (mode == 1)
			cursor_take(&cursor, 1);
	}
	if (map == 3 || (map == 1 && is_one_of(opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6")))
		cursor_take(&cursor, 1);
	instruction->size = size - cursor.left;
	if (is_relative)
		instruction->data_address = instruction->address + instruction->size + displacement;
	return !cursor.failed;
}

/* Returns the offset of a register in struct pt_regs, or -1. */
static int get_register_offset(x86_reg name)
{
	static const x86_reg layout[] = {
		X86_REG_R15, X86_REG_R14, X86_REG_R13, X86_REG_R12,        X86_REG_RBP, X86_REG_RBX,
		X86_REG_R11, X86_REG_R10, X86_REG_R9,  X86_REG_R8,         X86_REG_RAX, X86_REG_RCX,
		X86_REG_RDX, X86_REG_RSI, X86_REG_RDI, [19] = X86_REG_RSP,
	};

	for (size_t i = 0; name != X86_REG_INVALID && i < G_N_ELEMENTS(layout); i++) {
		if (layout[i] == name)
			return (int)(i * sizeof(uint64_t));
	}
	return -1;
}

static struct probe_arg describe_operand(const cs_x86_op *operand)
{
	if (operand->type == X86_OP_REG && get_register_offset(operand->reg) >= 0)
		return (struct probe_arg){ .kind = PROBE_ARG_REGISTER,
			                   .base = get_register_offset(operand->reg),
			                   .size = sizeof(uint64_t) };
	if (operand->type != X86_OP_MEM || operand->mem.segment != X86_REG_INVALID)
		return (struct probe_arg){};

	int base = get_register_offset(operand->mem.base);
	int index = get_register_offset(operand->mem.index);

	if (base < 0 && index < 0)
		return (struct probe_arg){};
	/* A probe_arg needs a base, so one multiple of the index can take its place. */
	return (struct probe_arg){ .kind = PROBE_ARG_MEMORY,
		                   .value = operand->mem.disp,
		                   .base = base < 0 ? index : base,
		                   .index = MAX(index, 0),
		                   .scale = index < 0 ? 0 : operand->mem.scale - (base < 0),
		                   .size = sizeof(uint64_t) };
}

static bool is_in_group(const cs_insn *decoded, uint8_t group)
{
	return memchr(decoded->detail->groups, group, decoded->detail->groups_count);
}

static enum instruction_kind get_kind(const cs_insn *decoded)
{
	switch (decoded->id) {
	case X86_INS_NOP:
		return INSTRUCTION_NOP;
	case X86_INS_INT3:
	case X86_INS_HLT:
	case X86_INS_UD0:
	case X86_INS_UD2:
	case X86_INS_UD2B:
		return INSTRUCTION_TRAP;
	case X86_INS_CALL:
		return INSTRUCTION_CALL;
	case X86_INS_RET:
		return INSTRUCTION_RETURN;
	default:
		return is_in_group(decoded, CS_GRP_JUMP) ||
		                       is_in_group(decoded, CS_GRP_BRANCH_RELATIVE)
		               ? INSTRUCTION_JUMP
		               : INSTRUCTION_OTHER;
	}
}

/* `opcode` follows the prefixes. */
static void describe_jump(const cs_insn *decoded, const uint8_t *opcode,
                          struct instruction *instruction)
{
	instruction->is_conditional = decoded->id != X86_INS_JMP;
	if (!instruction->is_conditional) {
		instruction->target_operand = describe_operand(&decoded->detail->x86.operands[0]);
		instruction->is_table_jump =
			!instruction->target && decoded->bytes[0] == PREFIX_NOTRACK;
	} else if ((opcode[0] & 0xf0) == 0x70 || opcode[0] == 0x0f) {
		instruction->condition = opcode[opcode[0] == 0x0f] & 0xf;
	} else {
		instruction->is_probeable = false; /* loop, jrcxz, xbegin */
	}
}

static void describe_operands(const cs_insn *decoded, struct instruction *instruction)
{
	const cs_x86 *detail = &decoded->detail->x86;
	bool is_branch =
		instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP;

	for (const cs_x86_op *operand = detail->operands;
	     operand < detail->operands + detail->op_count; operand++) {
		if (operand->type == X86_OP_IMM && is_branch)
			instruction->target = operand->imm;
		else if (operand->type != X86_OP_MEM || instruction->kind == INSTRUCTION_NOP)
			continue;
		else if (operand->mem.base == X86_REG_RIP)
			instruction->data_address =
				instruction->address + decoded->size + operand->mem.disp;
		else if (operand->mem.base == X86_REG_INVALID && decoded->id != X86_INS_LEA &&
		         operand->mem.segment == X86_REG_INVALID)
			instruction->data_address = operand->mem.disp;
	}
}

bool x86_decode(X86Decoder *decoder, const uint8_t *code, size_t size,
                struct instruction *instruction)
{
	const cs_insn *decoded = decoder->decoded;
	const uint8_t *next = code;
	uint64_t address = instruction->address;

	size = MIN(size, MAX_INSTRUCTION_SIZE);

	size_t prefix_count = count_prefixes(code, size);

	/* glibc jumps over this prefix in a process with one thread, so it stands alone. */
	if (prefix_count < size && code[prefix_count] == PREFIX_LOCK) {
		instruction->size = prefix_count + 1;
		return true;
	}
	if (decode_by_format(code, size, prefix_count, instruction))
		return true;
	/* No compiler emits `add %al,(%rax)`, which is how zeroed data reads. */
	if (size < 1 || (size >= 2 && !code[0] && !code[1]) ||
	    !decoder->disassemble(decoder->handle, &next, &size, &address, decoder->decoded))
		return false;
	/* These transfer control to another segment. */
	if (decoded->id == X86_INS_LJMP || is_in_group(decoded, CS_GRP_IRET) ||
	    (is_in_group(decoded, CS_GRP_RET) && decoded->id != X86_INS_RET))
		return false;
	instruction->size = decoded->size;
	instruction->kind = get_kind(decoded);
	instruction->is_probeable = instruction->kind != INSTRUCTION_TRAP &&
	                            !is_in_group(decoded, CS_GRP_INT) &&
	                            !is_in_group(decoded, CS_GRP_PRIVILEGE);
	/* The kernel refuses these segment prefixes. */
	for (size_t i = 0; i < prefix_count; i++)
		instruction->is_probeable &= !is_one_of(code[i], "\x26\x2e\x36\x3e");
	describe_operands(decoded, instruction);
	if (instruction->kind != INSTRUCTION_JUMP)
		return true;
	describe_jump(decoded, code + prefix_count, instruction);
	/* Processors disagree on the length of a jump with an operand-size prefix. */
	return !memchr(code, 0x66, prefix_count);
}

size_t x86_find_call(const uint8_t *code, size_t size, uint64_t address, size_t offset,
                     uint64_t target)
{
	for (const uint8_t *call;
	     offset < size && (call = memchr(code + offset, OPCODE_CALL, size - offset));
	     offset++) {
		offset = call - code;

		struct cursor cursor = cursor_at(code, size, offset + 1);
		int32_t distance = cursor_s32(&cursor);

		if (!cursor.failed && address + (size - cursor.left) + distance == target)
			return offset;
	}
	return size;
}
