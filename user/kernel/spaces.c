#include "kernel/spaces.h"

#include <bpf/bpf.h>

#include "base/descriptor.h"
#include "kernel/private.h"

bool kernel_attach_section_hook(Kernel *kernel, GError **error)
{
	/* Where sections are numbered, those of our own exec went unobserved. */
	return !kernel->settings.user_stacks || !kernel_read_unobserved_section(kernel, gettid()) ||
	       object_attach(kernel->object, "watch_write_sections", error);
}

bool kernel_space_is_unchanged(const Kernel *kernel, const struct space_stamp *stamp)
{
	const struct space_watch *watch = &kernel->watches[stamp->watch % SPACE_WATCHES];

	return READ_ONCE(watch->changes) == stamp->changes &&
	       READ_ONCE(watch->data_writes) == stamp->data_writes;
}

void kernel_end_generation(Kernel *kernel, const struct space_stamp *stamp)
{
	struct space_watch *watch = &kernel->watches[stamp->watch % SPACE_WATCHES];

	WRITE_ONCE(watch->speculative_trips, 0);
	__sync_bool_compare_and_swap(&watch->changes, stamp->changes, stamp->changes + 1);
}

uint32_t kernel_read_unobserved_section(const Kernel *kernel, pid_t tid)
{
	union bpf_iter_link_info selection = { .task.tid = tid };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &selection,
	            .iter_info_len = sizeof(selection));
	autoclose int link_fd =
		bpf_link_create(object_program_fd(kernel->object, "read_unobserved_section"), 0,
	                        BPF_TRACE_ITER, &options);
	autoclose int iterator_fd = link_fd >= 0 ? bpf_iter_create(link_fd) : -1;
	uint32_t section;

	return iterator_fd >= 0 && read(iterator_fd, &section, sizeof(section)) == sizeof(section)
	               ? section
	               : SECTION_UNKNOWN;
}

bool kernel_take_mapping_hook_skips(const Kernel *kernel, uint64_t *reported_count)
{
	return object_take_recursion_misses(object_program_fd(kernel->object, "watch_mappings"),
	                                    reported_count) > 0;
}

bool kernel_take_missed_code_move(Kernel *kernel)
{
	return __atomic_exchange_n(&kernel->control->missed_code_move, 0, __ATOMIC_SEQ_CST);
}
