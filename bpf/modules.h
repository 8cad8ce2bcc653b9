/* Telling user space where modules' code lies, for which perf has no records. */
#pragma once

#include "count.h"

SHARED_INLINE void announce_code(struct module_record *record, const void *start, __u64 size)
{
	record->start = (__u64)start;
	record->size = size;
	if (size && !ring_send(record, sizeof(*record), false))
		WRITE_ONCE(control.missed_module, 1);
}

/* `part` is a module_layout or a module_memory. */
#define ANNOUNCE(record, part)                                                                     \
	announce_code(record, BPF_CORE_READ(part, base), BPF_CORE_READ(part, size))

SHARED_INLINE int announce_module(const struct module *module, bool has_gone)
{
	struct module_record record = { { RECORD_MODULE, .detail = has_gone,
		                          .id = bpf_ktime_get_ns() } };

	bpf_core_read_str(record.name, sizeof(record.name), &module->name);
	/* Linux 6.4 rearranged these. */
	if (bpf_core_field_exists(module->core_layout)) {
		ANNOUNCE(&record, &module->core_layout);
		ANNOUNCE(&record, &module->init_layout);
	} else {
		ANNOUNCE(&record, &module->mem[MOD_TEXT]);
		ANNOUNCE(&record, &module->mem[MOD_INIT_TEXT]);
	}
	return 0;
}

/* Before its code first runs. */
SEC("raw_tp/module_load")
int module_came(struct bpf_raw_tracepoint_args *context)
{
	return announce_module((void *)context->args[0], false);
}

/* Before its addresses are free. */
SEC("raw_tp/module_free")
int module_went(struct bpf_raw_tracepoint_args *context)
{
	return announce_module((void *)context->args[0], true);
}
