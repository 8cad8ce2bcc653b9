/* Input: a --filter expression. */
#include "filter/filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_jumps(const GArray *code)
{
	for (int i = 0; code && i < (int)code->len; i++) {
		const struct bpf_insn *instruction = &g_array_index(code, struct bpf_insn, i);
		int target = i + 1 + instruction->off;

		if (BPF_CLASS(instruction->code) == BPF_JMP && instruction->off)
			g_assert_true(target >= 0 && target < (int)code->len);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const specs[] = {
		"off-cpu,sched:sched_process_exec,syscalls:sys_*_openat", "uretprobe:libc:malloc",
		nullptr
	};
	static EventList *events;

	if (!events)
		events = event_list_parse(specs, nullptr, nullptr, nullptr);
	g_assert_nonnull(events);

	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(Filter) filter = filter_new(events);
	g_autoptr(GError) error = nullptr;

	if (!filter_add(filter, text, &error)) {
		g_assert_nonnull(error);
		return 0;
	}

	g_autoptr(GArray) code = filter_compile(filter, nullptr);
	g_autoptr(GArray) tasks = filter_tasks(filter);

	check_jumps(code);
	g_assert_true(!tasks || tasks->len);
	g_free(filter_describe(filter));
	return 0;
}
