/* A BPF object in a memory file, checked and edited so that it can be linked with others. */
#pragma once

#include <glib.h>

/* In the verifier's log, a custom filter's source lines read "; @@FILE:LINE: SOURCE". */
#define CUSTOM_LINE_MARK "@@"

typedef struct CustomObject CustomObject;

/* `name` is for messages. */
CustomObject *custom_object_new(const char *name, const void *bytes, size_t size, GError **error);
void custom_object_free(CustomObject *object);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CustomObject, custom_object_free)

/* Checks that it is a filter: that it has hybtrace_filter(), of the right type. */
bool custom_object_check(const CustomObject *object, GError **error);

/* Adds the names of its `const volatile` globals, or of its maps, to an array that frees them. */
void custom_object_list_settings(const CustomObject *object, GPtrArray *names);
void custom_object_list_maps(const CustomObject *object, GPtrArray *names);

/* Sets the global of this name, if there is one. Fails if the value does not suit its type. */
bool custom_object_set(CustomObject *object, const char *name, const char *value, GError **error);

/* Prefixes its global names so that they clash with no other object's, and marks its lines. */
void custom_object_isolate(CustomObject *object, const char *prefix);

/* Writes the edits out. Returns a path to the file, which lasts as long as the object. */
const char *custom_object_save(CustomObject *object, GError **error);
