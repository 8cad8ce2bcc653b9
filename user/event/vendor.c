/* Vendors' event names, from libpfm4. It is slow to load, so it is loaded at the first need. */
#include <dlfcn.h>
#include <perfmon/pfmlib.h>

#include "event/resolve.h"

/* pfm_perf_encode_arg_t, whose header brings a second struct perf_event_attr. */
struct encode_request {
	struct perf_event_attr *attr;
	char **full_name;
	size_t size;
	int index, cpu, flags, padding;
};

#define PFM(library, function) ((typeof(function) *)dlsym(library, #function))

static void *load_library(void)
{
	void *library = dlopen("libpfm.so.4", RTLD_LAZY);

	return library && PFM(library, pfm_initialize)() == PFM_SUCCESS ? library : nullptr;
}

bool vendor_resolve(Event *event, const char *name)
{
	void *library = load_library();
	struct perf_event_attr attr = { .size = sizeof(attr) };
	struct encode_request request = { .attr = &attr, .size = sizeof(request) };

	/* The library's own names for the kernel's generic events would be of the wrong kind. */
	if (!library ||
	    PFM(library, pfm_get_os_event_encoding)(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
	                                            &request) != PFM_SUCCESS ||
	    attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT)
		return false;

	struct perf_event_attr *encoded =
		event_add_encoding(event, attr.type, attr.config, nullptr);

	encoded->config1 = attr.config1;
	encoded->config2 = attr.config2;
	event->kind = EVENT_HARDWARE;
	return true;
}

static void add_event_names(void *library, int index, GPtrArray *names)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	unsigned before = names->len;

	if (PFM(library, pfm_get_event_info)(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
		return;
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };

		if (PFM(library, pfm_get_event_attr_info)(index, i, PFM_OS_NONE, &mask) ==
		            PFM_SUCCESS &&
		    mask.type == PFM_ATTR_UMASK)
			g_ptr_array_add(names, g_strconcat(event.name, ".", mask.name, nullptr));
	}
	if (names->len == before)
		g_ptr_array_add(names, g_strdup(event.name));
}

void vendor_add_names(GPtrArray *names)
{
	void *library = load_library();

	for (pfm_pmu_t id = PFM_PMU_NONE; library && id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

		if (PFM(library, pfm_get_pmu_info)(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
		    pmu.type != PFM_PMU_TYPE_CORE)
			continue;
		for (int i = pmu.first_event; i >= 0; i = PFM(library, pfm_get_event_next)(i))
			add_event_names(library, i, names);
	}
}
