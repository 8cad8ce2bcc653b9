/* The x86-64 half of disassembler.h. */
#pragma once

#include "binary/disassembler.h"

typedef struct X86Decoder X86Decoder;

X86Decoder *x86_decoder_new(GError **error);
void x86_decoder_free(X86Decoder *decoder);

/* instruction->address must be set. */
bool x86_decode(X86Decoder *decoder, const uint8_t *code, size_t size,
                struct instruction *instruction);

size_t x86_find_call(const uint8_t *code, size_t size, uint64_t address, size_t offset,
                     uint64_t target);
