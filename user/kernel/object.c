#include "kernel/object.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/capability.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "base/privileges.h"
#include "kernel/support.h"

#define DESCRIPTORS_OF_OBJECT 40

struct mapped {
	void *memory;
	size_t size;
};

struct Object {
	struct bpf_object *handle;
	GPtrArray *links;
	GArray *mapped;
	GString *load_log;
};

/* libbpf's callback takes no argument of ours. */
static thread_local GString *current_load_log;

G_GNUC_PRINTF(2, 0)
static int log_library(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level == LIBBPF_DEBUG)
		return 0;

	g_autofree char *message = g_strdup_vprintf(format, arguments);

	log_debug("%s", message);
	if (current_load_log && level == LIBBPF_WARN)
		g_string_append(current_load_log, message);
	return 0;
}

void object_catch_messages(void)
{
	libbpf_set_print(log_library);
}

static void destroy_link(void *link)
{
	bpf_link__destroy(link);
}

static void unmap(void *element)
{
	const struct mapped *mapped = element;

	munmap(mapped->memory, mapped->size);
}

Object *object_open(const void *bytes, size_t size, GError **error)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "hybtrace");
	struct bpf_object *handle;
	struct bpf_program *program;
	Object *object;

	object_catch_messages();
	if (!support_check_safety(error))
		return nullptr;
	/* libbpf otherwise searches modules for a type that the kernel lacks, and fails with EPERM.
	 */
	if (!privileges_has_capability(CAP_SYS_ADMIN))
		options.btf_custom_path = "/sys/kernel/btf/vmlinux";
	handle = bpf_object__open_mem(bytes, size, &options);
	if (!handle) {
		(void)fail(error, "cannot open the BPF programs: %s; run with -v for the details",
		           g_strerror(errno));
		return nullptr;
	}
	bpf_object__for_each_program(program, handle) bpf_program__set_autoload(program, false);
	object = g_new(Object, 1);
	object->handle = handle;
	object->load_log = g_string_new(nullptr);
	object->links = g_ptr_array_new_with_free_func(destroy_link);
	object->mapped = g_array_new(false, false, sizeof(struct mapped));
	g_array_set_clear_func(object->mapped, unmap);
	return object;
}

void object_free(Object *object)
{
	g_ptr_array_unref(object->links);
	g_array_unref(object->mapped);
	bpf_object__close(object->handle);
	g_string_free(object->load_log, true);
	g_free(object);
}

struct bpf_object *object_handle(const Object *object)
{
	return object->handle;
}

static struct bpf_program *find_program(const Object *object, const char *name)
{
	struct bpf_program *program = bpf_object__find_program_by_name(object->handle, name);

	g_assert(program);
	return program;
}

static struct bpf_map *find_map(const Object *object, const char *name)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object->handle, name);

	g_assert(map);
	return map;
}

void object_choose(Object *object, const char *program)
{
	bpf_program__set_autoload(find_program(object, program), true);
}

void object_resize(Object *object, const char *map, unsigned entries)
{
	bpf_map__set_max_entries(find_map(object, map), MAX(entries, 1));
}

void object_set_value_size(Object *object, const char *map, size_t size)
{
	bpf_map__set_value_size(find_map(object, map), size);
}

void object_set_section(Object *object, const char *section, const void *value, size_t size)
{
	int result = bpf_map__set_initial_value(find_map(object, section), value, size);

	g_assert(result == 0);
}

static bool explain(const char *action, int number, GError **error)
{
	const char *remedy = "run with -v for the details, or see 'hybtrace check'";

	if (number == EPERM)
		remedy = "run as root (sudo), or with CAP_BPF and CAP_PERFMON";
	else if (number == EMFILE)
		remedy = "raise the limit with 'ulimit -n 1024'";
	else if (number == ENOMEM)
		remedy = "free some memory, or raise this cgroup's limit";
	else
		remedy = support_shortcoming() ?: remedy;
	return fail(error, "cannot %s: %s; %s", action, g_strerror(number), remedy);
}

/* Short of descriptors, libbpf takes its probes' failures for features that the kernel lacks. */
static bool lacks_descriptors(void)
{
	autoclose int lowest = open("/", O_PATH | O_CLOEXEC);

	return lowest < 0 || lowest + DESCRIPTORS_OF_OBJECT > getdtablesize();
}

bool object_load(Object *object, GError **error)
{
	current_load_log = object->load_log;

	int result = bpf_object__load(object->handle);

	current_load_log = nullptr;
	return result == 0 ||
	       explain("load BPF programs", lacks_descriptors() ? EMFILE : -result, error);
}

const char *object_load_log(const Object *object)
{
	return object->load_log->str;
}

int object_program_fd(const Object *object, const char *program)
{
	int fd = bpf_program__fd(find_program(object, program));

	return MAX(fd, -1);
}

int object_map_fd(const Object *object, const char *map)
{
	return bpf_map__fd(find_map(object, map));
}

struct bpf_link *object_attach(Object *object, const char *name, GError **error)
{
	struct bpf_program *program = find_program(object, name);
	struct bpf_link *link = bpf_program__attach(program);

	if (!link) {
		int number = errno;
		g_autofree char *action =
			g_strconcat("attach to ", bpf_program__section_name(program), nullptr);

		explain(action, number, error);
		return nullptr;
	}
	g_ptr_array_add(object->links, link);
	return link;
}

uint64_t object_take_recursion_misses(int program_fd, uint64_t *reported_count)
{
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);
	uint64_t previous_count = *reported_count;

	if (program_fd >= 0 && bpf_obj_get_info_by_fd(program_fd, &info, &size) == 0)
		*reported_count = info.recursion_misses;
	return *reported_count - previous_count;
}

int object_link_perf_event(void *data, int program_fd, int perf_fd, uint64_t cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);

	return bpf_link_create(program_fd, perf_fd, BPF_PERF_EVENT, &options);
}

void *object_map_pages(Object *object, const char *map, size_t offset, size_t size, int protection,
                       GError **error)
{
	struct mapped mapped = {
		mmap(nullptr, size, protection, MAP_SHARED, object_map_fd(object, map),
		     (off_t)offset),
		size,
	};

	if (mapped.memory == MAP_FAILED) {
		explain("map BPF memory", errno, error);
		return nullptr;
	}
	/* A command that we start should neither pay for copying these nor hold them. */
	madvise(mapped.memory, size, MADV_DONTFORK);
	g_array_append_val(object->mapped, mapped);
	return mapped.memory;
}

void *object_map_memory(Object *object, const char *name, GError **error)
{
	const struct bpf_map *map = find_map(object, name);
	size_t element = (bpf_map__value_size(map) + (size_t)7) / 8 * 8;

	return object_map_pages(object, name, 0, element * bpf_map__max_entries(map),
	                        PROT_READ | PROT_WRITE, error);
}
