#include "kernel/custom_return.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/error.h"
#include "base/log.h"
#include "kernel/sites.h"

#define PROGRAM_NAME "dispatch_return"

alignas(8) static const uint8_t dispatcher_object[] = {
#embed "custom_return.bpf.o"
};

struct CustomReturn {
	Object *object;
	char *section; /* of the handler; null until it can run */
};

/* The object includes the recorder's map definitions, and uses few of them. */
static void disable_unused_maps(Object *object)
{
	static const char *const used[] = { "sites", "call_sets", "return_handler", nullptr };
	struct bpf_map *map;

	bpf_object__for_each_map(map, object_handle(object))
	{
		if (!bpf_map__is_internal(map) && !g_strv_contains(used, bpf_map__name(map)))
			bpf_map__set_autocreate(map, false);
	}
}

static bool fill_maps(Object *object, const GPtrArray *sites, int handler_fd, GError **error)
{
	struct site *entries = object_map_memory(object, "sites", error);
	uint32_t index = 0;

	if (!entries)
		return false;
	for (unsigned i = 0; i < sites->len; i++)
		entries[i].call = ((const struct event_site *)sites->pdata[i])->call;
	return bpf_map_update_elem(object_map_fd(object, "return_handler"), &index, &handler_fd,
	                           BPF_ANY) == 0 ||
	       fail(error, "cannot make the program a tail call's target: %s; -v shows more",
	            g_strerror(errno));
}

CustomReturn *custom_return_new(const EventList *events, const struct bpf_program *handler,
                                bool reads_registers, GError **error)
{
	const struct custom_return_settings settings = { reads_registers };
	const GPtrArray *sites = events->sites[PROGRAM_PROBE];
	g_autoptr(CustomReturn) dispatcher = g_new0(CustomReturn, 1);
	Object *object = object_open(dispatcher_object, sizeof(dispatcher_object), error);

	if (!object)
		return nullptr;
	dispatcher->object = object;
	disable_unused_maps(object);
	object_set_section(object, ".rodata.returns", &settings, sizeof(settings));
	object_resize(object, "sites", sites->len);
	object_resize(object, "call_sets", CALL_SET_COUNT);
	object_choose(object, PROGRAM_NAME);
	if (!object_load(object, error) ||
	    !fill_maps(object, sites, bpf_program__fd(handler), error))
		return nullptr;
	dispatcher->section = g_strdup(bpf_program__section_name(handler));
	return g_steal_pointer(&dispatcher);
}

int custom_return_get_program_fd(const CustomReturn *dispatcher)
{
	return object_program_fd(dispatcher->object, PROGRAM_NAME);
}

void custom_return_free(CustomReturn *dispatcher)
{
	uint64_t hit_count =
		dispatcher->section ? sites_read_stats(dispatcher->object).untracked_hits : 0;

	if (hit_count)
		log_warning("SEC(\"%s\") did not run for %" G_GUINT64_FORMAT " calls whose return "
		            "could not be observed; see \"Return probes\" in docs/events.md",
		            dispatcher->section, hit_count);
	g_clear_pointer(&dispatcher->object, object_free);
	g_free(dispatcher->section);
	g_free(dispatcher);
}
