#include "kernel/custom.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/hint.h"
#include "base/log.h"
#include "custom_chain.h"
#include "kernel/custom_object.h"
#include "kernel/custom_program.h"
#include "kernel/custom_source.h"
#include "kernel/custom_value.h"

#define MAX_FILE_SIZE (64 << 20)

alignas(8) static const uint8_t chain_object[] = {
#embed "custom_chain.bpf.o"
};

struct CustomFilters {
	GStrv paths, dumps;
	GPtrArray *objects;  /* CustomObject, a path each */
	GPtrArray *programs; /* CustomProgram */
	struct bpf_object *loaded;
	TaskProbes *task_probes; /* or null */
};

/* What the nth filter's global is called once it is linked. */
static char *linked_name(unsigned filter, const char *name)
{
	return g_strdup_printf("f%u_%s", filter, name);
}

static CustomObject *read_filter(const char *path, GError **error)
{
	g_autoptr(GBytes) compiled = nullptr;
	g_autofree char *contents = nullptr;
	struct stat status;
	size_t size;

	if (stat(path, &status) < 0 || access(path, R_OK) < 0) {
		(void)fail_usage(error, "cannot read %s: %s", path, g_strerror(errno));
		return nullptr;
	}
	if (!S_ISREG(status.st_mode) || status.st_size > MAX_FILE_SIZE) {
		(void)fail_usage(
			error,
			"%s is not a BPF object: --bpf takes a regular file of at most %d MB", path,
			MAX_FILE_SIZE >> 20);
		return nullptr;
	}
	if (!g_file_get_contents(path, &contents, &size, error))
		return nullptr;
	if (g_str_has_suffix(path, ".c") &&
	    !(compiled = custom_source_compile(path, contents, error)))
		return nullptr;

	const void *bytes = compiled ? g_bytes_get_data(compiled, &size) : contents;
	g_autoptr(CustomObject) object = custom_object_new(path, bytes, size, error);

	return object && custom_object_check(object, error) ? g_steal_pointer(&object) : nullptr;
}

static bool check_name(const CustomFilters *filters,
                       void (*list)(const CustomObject *, GPtrArray *), const char *what,
                       const char *name, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = 0; i < filters->objects->len; i++)
		list(g_ptr_array_index(filters->objects, i), names);
	if (g_ptr_array_find_with_equal_func(names, name, g_str_equal, nullptr))
		return true;

	g_autofree char *near = hint_near_names(name, names);

	return fail_usage(error, "no --bpf filter has a %s '%s'%s", what, name, near);
}

static bool apply_setting(CustomFilters *filters, const char *setting, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(setting, "=", 2);

	if (g_strv_length(parts) != 2)
		return fail_usage(error, "--bpf-set takes NAME=VALUE, not '%s'", setting);
	if (!check_name(filters, custom_object_list_settings, "`const volatile` global", parts[0],
	                error))
		return false;
	for (unsigned i = 0; i < filters->objects->len; i++) {
		if (!custom_object_set(g_ptr_array_index(filters->objects, i), parts[0], parts[1],
		                       error)) {
			g_prefix_error(error, "cannot set %s: ", parts[0]);
			return false;
		}
	}
	return true;
}

CustomFilters *custom_filters_new(char **paths, char **settings, char **dumps, GError **error)
{
	g_autoptr(CustomFilters) filters = g_new0(CustomFilters, 1);

	object_catch_messages();
	filters->paths = g_strdupv(paths);
	filters->dumps = g_strdupv(dumps);
	filters->objects = g_ptr_array_new_with_free_func((GDestroyNotify)custom_object_free);
	filters->programs = g_ptr_array_new_with_free_func((GDestroyNotify)custom_program_free);
	if (paths && g_strv_length(paths) > MAX_CUSTOM_FILTERS) {
		(void)fail_usage(error, "--bpf takes at most %d filters; join some",
		                 MAX_CUSTOM_FILTERS);
		return nullptr;
	}
	for (; paths && *paths; paths++) {
		CustomObject *object = read_filter(*paths, error);

		if (!object)
			return nullptr;
		g_ptr_array_add(filters->objects, object);
	}
	for (; settings && *settings; settings++) {
		if (!apply_setting(filters, *settings, error))
			return nullptr;
	}
	for (; dumps && *dumps; dumps++) {
		if (!check_name(filters, custom_object_list_maps, "map", *dumps, error))
			return nullptr;
	}
	return g_steal_pointer(&filters);
}

void custom_filters_free(CustomFilters *filters)
{
	g_ptr_array_unref(filters->programs);
	g_ptr_array_unref(filters->objects);
	g_strfreev(filters->paths);
	g_strfreev(filters->dumps);
	g_free(filters);
}

static bool add_to_link(struct bpf_linker *linker, CustomObject *object, const char *name,
                        GError **error)
{
	const char *path = object ? custom_object_save(object, error) : nullptr;

	return path && (bpf_linker__add_file(linker, path, nullptr) == 0 ||
	                fail(error, "cannot link %s: %s; -v shows why", name, g_strerror(errno)));
}

static bool link_all(CustomFilters *filters, struct bpf_linker *linker, const void *bytes,
                     size_t size, GError **error)
{
	g_autofree char *count = g_strdup_printf("%u", filters->objects->len);
	g_autoptr(CustomObject) base = custom_object_new("hybtrace", bytes, size, error);

	if (!add_to_link(linker, base, "hybtrace", error))
		return false;

	g_autoptr(CustomObject) chain =
		custom_object_new("hybtrace", chain_object, sizeof(chain_object), error);

	if (!chain || !custom_object_set(chain, "custom_filter_count", count, error) ||
	    !add_to_link(linker, chain, "hybtrace", error))
		return false;
	for (unsigned i = 0; i < filters->objects->len; i++) {
		CustomObject *object = g_ptr_array_index(filters->objects, i);
		g_autofree char *prefix = linked_name(i, "");

		custom_object_isolate(object, prefix);
		if (!add_to_link(linker, object, filters->paths[i], error))
			return false;
	}
	return bpf_linker__finalize(linker) == 0 ||
	       fail(error, "cannot link the filters: %s; -v shows why", g_strerror(errno));
}

void *custom_filters_link(CustomFilters *filters, const void *object, size_t *size, GError **error)
{
	if (filters->objects->len == 0)
		return g_memdup2(object, *size);

	autoclose int output = memfd_create("bpf-linked", MFD_CLOEXEC);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", output);
	struct bpf_linker *linker = bpf_linker__new(path, nullptr);
	bool linked = linker ? link_all(filters, linker, object, *size, error)
	                     : fail(error, "cannot link the filters: %s", g_strerror(errno));
	char *bytes;

	bpf_linker__free(linker);
	return linked && g_file_get_contents(path, &bytes, size, error) ? bytes : nullptr;
}

static bool prepare_programs(CustomFilters *filters, struct bpf_object *object, GError **error)
{
	struct bpf_program *program;

	for (unsigned i = 0; i < filters->objects->len; i++) {
		g_autofree char *prefix = linked_name(i, "");

		bpf_object__for_each_program(program, object)
		{
			if (!g_str_has_prefix(bpf_program__name(program), prefix))
				continue;

			CustomProgram *own = custom_program_new(program, filters->paths[i], error);

			if (!own)
				return false;
			g_ptr_array_add(filters->programs, own);
		}
	}
	return true;
}

/* The verifier's log ends with the path that it was on, the reason, and a line of totals. */
static void explain_refusal(const CustomFilters *filters, const char *log, GError **error)
{
	const char *start = strstr(log, "-- BEGIN PROG LOAD LOG --\n");
	const char *end = start ? strstr(start, "\n-- END PROG LOAD LOG") : nullptr;

	if (!end || filters->objects->len == 0)
		return;

	g_autofree char *text = g_strndup(start, end - start);
	g_autoptr(GString) reason = g_string_new(nullptr);
	const char *place = nullptr;

	for (char *rest = strchrnul(text, '\n'), *line; (line = strtok_r(rest, "\n", &rest));) {
		if (g_str_has_prefix(line, "; " CUSTOM_LINE_MARK))
			place = line + strlen("; " CUSTOM_LINE_MARK);
		if (g_str_has_prefix(line, "Validating "))
			place = nullptr;
		if (*line == ';' || g_ascii_isdigit(*line) || g_str_has_prefix(line, "Func#") ||
		    g_str_has_prefix(line, "Validating "))
			g_string_truncate(reason, 0);
		else if (!g_str_has_prefix(line, "processed "))
			g_string_append_printf(reason, "\n  %s", line);
	}

	g_autofree char *names = g_strjoinv(" or ", filters->paths);
	const char *suffix = place ? g_strrstr(place, " @ ") : nullptr;

	g_clear_error(error);
	(void)fail(error, "the kernel's verifier rejects %s%s; -v shows its whole log%s%.*s%s",
	           place ? "" : "hybtrace's programs with ", names, place ? "\n  " : "",
	           suffix ? (int)(suffix - place) : INT_MAX, place ? place : "", reason->str);
}

void custom_filters_set_task_probes(CustomFilters *filters, TaskProbes *task_probes)
{
	filters->task_probes = task_probes;
}

bool custom_filters_load(CustomFilters *filters, Object *object, GError **error)
{
	filters->loaded = object_handle(object);
	if (!prepare_programs(filters, filters->loaded, error))
		return false;
	if (!object_load(object, error)) {
		explain_refusal(filters, object_load_log(object), error);
		return false;
	}
	for (unsigned i = 0; i < filters->programs->len; i++) {
		if (!custom_program_attach(g_ptr_array_index(filters->programs, i),
		                           filters->task_probes, error))
			return false;
	}
	return true;
}

void custom_filters_detach(CustomFilters *filters)
{
	g_ptr_array_set_size(filters->programs, 0);
	filters->loaded = nullptr;
}

void custom_filters_dump(const CustomFilters *filters)
{
	const struct bpf_object *object = filters->loaded;
	g_autoptr(GString) out = g_string_new(nullptr);

	for (char **name = filters->dumps; name && *name; name++) {
		for (unsigned i = 0; i < filters->objects->len; i++) {
			g_autofree char *linked = linked_name(i, *name);
			const struct bpf_map *map = bpf_object__find_map_by_name(object, linked);

			if (!map)
				continue;
			g_string_append_printf(out, "%s in %s:\n", *name, filters->paths[i]);
			custom_map_append(out, bpf_object__btf(object), map);
		}
	}
	if (out->len)
		log_result("%s", out->str);
}
