#include "perf/capabilities.h"

#include "base/error.h"
#include "base/privileges.h"
#include "perf/open.h"

static const struct {
	int number;
	const char *name;
} capability_names[] = {
	{ CAP_BPF, "CAP_BPF" },
	{ CAP_PERFMON, "CAP_PERFMON" },
	{ CAP_SYS_ADMIN, "CAP_SYS_ADMIN" },
	{ CAP_SYS_PTRACE, "CAP_SYS_PTRACE" },
	{ CAP_DAC_OVERRIDE, "CAP_DAC_OVERRIDE" },
	{ CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH" },
	{ CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE" },
};

char *perf_format_missing_capabilities(uint64_t required_mask)
{
	GString *names = g_string_new(nullptr);

	if ((required_mask & CAPABILITY_MASK(CAP_PERFMON)) &&
	    perf_sysctl("perf_event_paranoid") >= ADMIN_ONLY_PARANOID_LEVEL)
		required_mask |= CAPABILITY_MASK(CAP_SYS_ADMIN);
	for (size_t i = 0; i < G_N_ELEMENTS(capability_names); i++) {
		if ((required_mask & CAPABILITY_MASK(capability_names[i].number)) &&
		    !privileges_has_capability(capability_names[i].number))
			g_string_append_printf(names, "%s%s", names->len ? ", " : "",
			                       capability_names[i].name);
	}
	return g_string_free(names, false);
}

bool perf_check_capabilities(const char *subject, uint64_t required_mask, GError **error)
{
	g_autofree char *missing = perf_format_missing_capabilities(required_mask);

	return !*missing || fail(error,
	                         "no permission to open %s (perf_event_paranoid is %d); run as "
	                         "root, or grant %s",
	                         subject, (int)perf_sysctl("perf_event_paranoid"), missing);
}
