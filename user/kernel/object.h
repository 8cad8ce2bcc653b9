/* What every BPF object of ours needs: opening, loading with a plain error, and mapped arrays. */
#pragma once

#include <bpf/libbpf.h>
#include <glib.h>
#include <stdint.h>

typedef struct Object Object;

/* Sends libbpf's messages to the debug log. Call it before any use of libbpf but object_open(). */
void object_catch_messages(void);

/* The bytes must outlive the object. None of its programs is chosen yet. */
Object *object_open(const void *bytes, size_t size, GError **error);

/* Detaches, unmaps and closes all that it holds. */
void object_free(Object *object);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Object, object_free)

struct bpf_object *object_handle(const Object *object);

/* Before loading. A name must exist. */
void object_choose(Object *object, const char *program);
void object_resize(Object *object, const char *map, unsigned entries);
void object_set_value_size(Object *object, const char *map, size_t size);
void object_set_section(Object *object, const char *section, const void *value, size_t size);

bool object_load(Object *object, GError **error);

/* What libbpf warned of as it loaded the object, with the verifier's log if that refused it. */
const char *object_load_log(const Object *object);

/* After loading. */

/* -1 if the program was not chosen. */
int object_program_fd(const Object *object, const char *program);
int object_map_fd(const Object *object, const char *map);

/* Attaches where the program's section says. The object keeps the link. Null on failure. */
struct bpf_link *object_attach(Object *object, const char *name, GError **error);

/*
 * Returns how often the kernel has skipped a program beyond *reported_count, which it updates.
 * `program_fd` may be -1.
 */
uint64_t object_take_recursion_misses(int program_fd, uint64_t *reported_count);

/* A callback for struct perf_programs; it needs no data. */
int object_link_perf_event(void *data, int program_fd, int perf_fd, uint64_t cookie);

/* The elements of an array or a data section, until the object is freed. Null on failure. */
void *object_map_memory(Object *object, const char *name, GError **error);

/* Pages of any map, likewise. */
void *object_map_pages(Object *object, const char *map, size_t offset, size_t size, int protection,
                       GError **error);
