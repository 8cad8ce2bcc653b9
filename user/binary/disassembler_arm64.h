/* The arm64 half of disassembler.h. */
#pragma once

#include "binary/disassembler.h"

#define ARM64_INSTRUCTION_SIZE 4
#define ARM64_LINK_REGISTER 30

/* instruction->address must be set. */
bool arm64_decode(const uint8_t *code, size_t size, struct instruction *instruction);

size_t arm64_find_call(const uint8_t *code, size_t size, uint64_t address, size_t offset,
                       uint64_t target);
