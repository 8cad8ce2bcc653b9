#include "event/pmu.h"

#include <glob.h>
#include <string.h>

#include "base/error.h"
#include "base/hint.h"
#include "event/resolve.h"

#define DEVICES "/sys/bus/event_source/devices/"

/* The text of PMU/FOLDER/NAMESUFFIX, or null. */
static char *read_entry(const char *pmu, const char *folder, const char *name, const char *suffix)
{
	g_autofree char *path = g_strconcat(DEVICES, pmu, "/", folder, "/", name, suffix, nullptr);
	char *text;

	return g_file_get_contents(path, &text, nullptr, nullptr) ? g_strstrip(text) : nullptr;
}

static bool read_type(const char *pmu, uint64_t *type)
{
	g_autofree char *text = read_entry(pmu, ".", "type", "");

	return text && event_number_parse(text, type);
}

/* The paths below DEVICES that match, in order. */
static GPtrArray *find_entries(const char *pattern)
{
	g_autofree char *path = g_strconcat(DEVICES, pattern, nullptr);
	GPtrArray *entries = g_ptr_array_new_with_free_func(g_free);
	glob_t found = {};

	glob(path, GLOB_BRACE, nullptr, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		g_ptr_array_add(entries, g_strdup(found.gl_pathv[i] + strlen(DEVICES)));
	globfree(&found);
	return entries;
}

/* A PMU of the cores lists them in `cpus`, unless it is the only one and is called "cpu". */
static GPtrArray *find_pmus(const char *name)
{
	bool cores = strcmp(name, "cpu") == 0;
	GPtrArray *pmus = cores ? find_entries("*/cpus") : g_ptr_array_new_with_free_func(g_free);
	uint64_t type;

	for (unsigned i = 0; i < pmus->len; i++)
		*strchr(g_ptr_array_index(pmus, i), '/') = '\0';
	if (pmus->len == 0 && read_type(name, &type))
		g_ptr_array_add(pmus, g_strdup(name));
	return pmus;
}

bool pmu_exists(const char *pmu)
{
	g_autoptr(GPtrArray) pmus = find_pmus(pmu);

	return pmus->len > 0;
}

bool pmu_has_core(void)
{
	return pmu_exists("cpu");
}

static __u64 *config_named(struct perf_event_attr *attr, const char *name)
{
	if (strcmp(name, "config") == 0)
		return &attr->config;
	if (strcmp(name, "config1") == 0)
		return &attr->config1;
	return strcmp(name, "config2") == 0 ? &attr->config2 : nullptr;
}

/* Spreads a value over the bits that a format such as "config:0-7,32-35" names, if it fits. */
static bool deposit(struct perf_event_attr *attr, const char *format, uint64_t value)
{
	g_auto(GStrv) parts = g_strsplit_set(format, ":,", -1);
	__u64 *config = parts[0] ? config_named(attr, parts[0]) : nullptr;

	for (size_t i = 1; config && parts[i]; i++) {
		char *end;
		unsigned long bit = strtoul(parts[i], &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, nullptr, 10) : bit;

		for (; bit <= MIN(last, 63); bit++, value >>= 1)
			*config = (*config & ~(1ULL << bit)) | (value & 1) << bit;
	}
	return config && !value;
}

static bool fail_unknown_term(const char *pmu, const char *term, GError **error)
{
	g_autofree char *pattern = g_strconcat(pmu, "/{events,format}/*", nullptr);
	g_autoptr(GPtrArray) entries = find_entries(pattern);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (unsigned i = 0; i < entries->len; i++)
		g_ptr_array_add(names, strrchr(g_ptr_array_index(entries, i), '/') + 1);

	g_autofree char *near = hint_near_names(term, names);

	return fail_usage(error, "the PMU %s has no term or event '%s'%s", pmu, term, near);
}

static void read_unit(Event *event, const char *pmu, const char *name)
{
	g_autofree char *scale = read_entry(pmu, "events", name, ".scale");

	if (scale)
		event->scale = g_ascii_strtod(scale, nullptr);
	if (!event->unit)
		event->unit = read_entry(pmu, "events", name, ".unit");
}

static bool apply_terms(Event *event, struct perf_event_attr *attr, const char *pmu,
                        const char *text, bool typed, GError **error)
{
	g_auto(GStrv) terms = g_strsplit(text, ",", -1);

	for (char **term = terms; *term; term++) {
		char *name = g_strstrip(*term), *equals = strchr(name, '=');
		uint64_t value = 1;

		if (equals) {
			*equals = '\0';
			/* An event's definition leaves such a term for the user to give. */
			if (!typed && strcmp(equals + 1, "?") == 0)
				continue;
			if (!event_number_parse(equals + 1, &value))
				return fail_usage(error, "the term '%s' takes a number", name);
		}

		g_autofree char *format = read_entry(pmu, "format", name, "");
		g_autofree char *definition =
			typed && !equals ? read_entry(pmu, "events", name, "") : nullptr;

		if (config_named(attr, name)) {
			*config_named(attr, name) = value;
		} else if (format) {
			if (!deposit(attr, format, value))
				return fail_usage(error, "the value of '%s' does not fit in %s",
				                  name, format);
		} else if (!definition) {
			return fail_unknown_term(pmu, name, error);
		} else if (apply_terms(event, attr, pmu, definition, false, error)) {
			read_unit(event, pmu, name);
		} else {
			return false;
		}
	}
	return true;
}

static struct perf_event_attr *add_encoding(Event *event, const char *pmu)
{
	g_autofree char *cpus = read_entry(pmu, ".", "cpus", "");
	uint64_t type = 0;

	/* A PMU that several CPUs share names one of them to read it through. */
	if (!cpus && (cpus = read_entry(pmu, ".", "cpumask", "")))
		event->is_shared = true;
	read_type(pmu, &type);
	event->kind = type == PERF_TYPE_SOFTWARE ? EVENT_SOFTWARE : EVENT_HARDWARE;
	return event_add_encoding(event, type, 0, cpus);
}

bool pmu_resolve(Event *event, const char *pmu, const char *terms, GError **error)
{
	g_autoptr(GPtrArray) pmus = find_pmus(pmu);

	for (unsigned i = 0; i < pmus->len; i++) {
		const char *name = g_ptr_array_index(pmus, i);

		if (!apply_terms(event, add_encoding(event, name), name, terms, true, error))
			return false;
	}
	return true;
}

bool pmu_resolve_alias(Event *event, const char *name)
{
	if (strpbrk(name, "*?[{\\:.=, "))
		return false;

	g_autofree char *pattern = g_strconcat("*/events/", name, nullptr);
	g_autoptr(GPtrArray) entries = find_entries(pattern);

	for (unsigned i = 0; i < entries->len; i++) {
		char *pmu = g_ptr_array_index(entries, i);

		*strchr(pmu, '/') = '\0';
		if (!pmu_resolve(event, pmu, name, nullptr))
			return false;
	}
	return entries->len > 0;
}

void pmu_encode_on_cores(Event *event, uint32_t type, uint64_t config)
{
	g_autoptr(GPtrArray) pmus = find_pmus("cpu");

	event->kind = EVENT_HARDWARE;
	if (pmus->len < 2) {
		event_add_encoding(event, type, config, nullptr);
		return;
	}
	for (unsigned i = 0; i < pmus->len; i++) {
		struct perf_event_attr *attr = add_encoding(event, g_ptr_array_index(pmus, i));

		attr->config = config;
		if (type != PERF_TYPE_RAW) {
			attr->config |= (uint64_t)attr->type << PERF_PMU_TYPE_SHIFT;
			attr->type = type;
		}
	}
}

void pmu_add_names(GPtrArray *names)
{
	g_autoptr(GPtrArray) entries = find_entries("*/events/*");

	for (unsigned i = 0; i < entries->len; i++) {
		g_auto(GStrv) parts = g_strsplit(g_ptr_array_index(entries, i), "/", 3);

		/* NAME.scale and its kin describe NAME. */
		if (!strchr(parts[2], '.'))
			g_ptr_array_add(names, g_strdup_printf("%s/%s/", parts[0], parts[2]));
	}
}
