/* Generations of address spaces. */
#pragma once

#include <sys/types.h>

#include "kernel/kernel.h"

/* Attaches watch_write_sections, if it is loaded and the kernel numbers its write sections. */
bool kernel_attach_section_hook(Kernel *kernel, GError **error);

/* Returns true if watch_mappings has observed no change to the code since `stamp`. */
bool kernel_space_is_unchanged(const Kernel *kernel, const struct space_stamp *stamp);

/* Ends the generation, if the kernel side has not already. */
void kernel_end_generation(Kernel *kernel, const struct space_stamp *stamp);

/* Returns the current space_stamp.unobserved_section of thread `tid`, or SECTION_UNKNOWN. */
uint32_t kernel_read_unobserved_section(const Kernel *kernel, pid_t tid);

/* Returns true if the kernel has skipped watch_mappings beyond *reported_count, which it updates.
 */
bool kernel_take_mapping_hook_skips(const Kernel *kernel, uint64_t *reported_count);

/* Returns true if a RECORD_MOVED_CODE has found the ring full since the last call. */
bool kernel_take_missed_code_move(Kernel *kernel);
