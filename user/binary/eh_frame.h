/* Where functions begin and end, according to .eh_frame. Use these through elf_file.h. */
#pragma once

#include "binary/elf_file.h"

typedef struct EhFrame EhFrame;

/* Never null. The file must outlive it. */
EhFrame *eh_frame_new(const ElfFile *file);
void eh_frame_free(EhFrame *frames);

bool eh_frame_function_range(const EhFrame *frames, uint64_t address, uint64_t *start,
                             uint64_t *end);
uint64_t eh_frame_next_function(const EhFrame *frames, uint64_t address);
