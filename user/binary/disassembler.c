#include "binary/disassembler.h"

#include <elf.h>
#include <string.h>

#include "base/error.h"
#include "binary/disassembler_arm64.h"
#include "binary/disassembler_x86.h"

struct Disassembler {
	X86Decoder *x86; /* null for arm64 */
};

Disassembler *disassembler_new(unsigned machine, GError **error)
{
	Disassembler disassembler = {};

	if (machine != EM_X86_64 && machine != EM_AARCH64) {
		(void)fail_usage(error, "ELF machine %u is neither x86-64 nor arm64", machine);
		return nullptr;
	}
	if (machine == EM_X86_64 && !(disassembler.x86 = x86_decoder_new(error)))
		return nullptr;
	return g_memdup2(&disassembler, sizeof(disassembler));
}

void disassembler_free(Disassembler *disassembler)
{
	g_clear_pointer(&disassembler->x86, x86_decoder_free);
	g_free(disassembler);
}

bool disassembler_decode(Disassembler *disassembler, const uint8_t *code, size_t size,
                         uint64_t address, struct instruction *instruction)
{
	*instruction = (struct instruction){ .address = address, .condition = JUMP_ALWAYS };
	return disassembler->x86 ? x86_decode(disassembler->x86, code, size, instruction)
	                         : arm64_decode(code, size, instruction);
}

size_t disassembler_find_call(const Disassembler *disassembler, const uint8_t *code, size_t size,
                              uint64_t address, size_t offset, uint64_t target)
{
	return disassembler->x86 ? x86_find_call(code, size, address, offset, target)
	                         : arm64_find_call(code, size, address, offset, target);
}
