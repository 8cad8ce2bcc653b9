#include "kernel/custom_value.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "base/error.h"

const struct btf_type *custom_type_resolve(const struct btf *types, unsigned id)
{
	return btf__type_by_id(types, MAX(btf__resolve_type(types, id), 0));
}

static bool find_named_value(const struct btf *types, const struct btf_type *type, const char *text,
                             uint64_t *value)
{
	for (int i = 0; btf_is_enum(type) && i < btf_vlen(type); i++) {
		*value = btf_enum(type)[i].val;
		if (g_strcmp0(btf__name_by_offset(types, btf_enum(type)[i].name_off), text) == 0)
			return true;
	}
	*value = strcmp(text, "true") == 0;
	return *value || strcmp(text, "false") == 0;
}

static bool parse_scalar(const struct btf *types, const struct btf_type *type, const char *text,
                         void *bytes, GError **error)
{
	uint64_t value;

	if (!(btf_is_int(type) || btf_is_any_enum(type)) || !type->size ||
	    type->size > sizeof(value))
		return fail_usage(error,
		                  "only numbers, enums, text and arrays of numbers can be set");

	int encoding = btf_is_int(type) ? btf_int_encoding(type) : BTF_INT_SIGNED;
	bool is_signed = encoding == BTF_INT_SIGNED, negative = is_signed && *text == '-';
	bool is_hex = g_ascii_strncasecmp(text + negative, "0x", 2) == 0;
	uint64_t most =
		encoding == BTF_INT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * type->size + is_signed);

	if (!find_named_value(types, type, text, &value) &&
	    !g_ascii_string_to_unsigned(text + negative + (is_hex ? 2 : 0), is_hex ? 16 : 10, 0,
	                                most + negative, &value, nullptr))
		return fail_usage(error,
		                  "'%s' is not a value of its type; use %" G_GINT64_FORMAT
		                  " to %" G_GUINT64_FORMAT "%s",
		                  text, is_signed ? -(int64_t)most - 1 : 0, most,
		                  btf_is_enum(type) ? ", or one of the enum's names" : "");
	value = negative ? -value : value;
	memcpy(bytes, &value, type->size);
	return true;
}

bool custom_value_parse(const struct btf *types, unsigned id, const char *text, void *bytes,
                        GError **error)
{
	const struct btf_type *type = custom_type_resolve(types, id);

	if (!btf_is_array(type))
		return parse_scalar(types, type, text, bytes, error);

	const struct btf_type *element = custom_type_resolve(types, btf_array(type)->type);
	size_t length = btf_array(type)->nelems;
	g_auto(GStrv) items = g_strsplit(text, ",", -1);

	memset(bytes, 0, btf__resolve_size(types, id));
	if (g_strcmp0(btf__name_by_offset(types, element->name_off), "char") == 0)
		return g_strlcpy(bytes, text, length) < length ||
		       fail_usage(error, "it holds at most %zu bytes of text", length - 1);
	if (g_strv_length(items) > length)
		return fail_usage(error, "it holds at most %zu values", length);
	for (size_t i = 0; items[i]; i++) {
		if (!parse_scalar(types, element, items[i], (char *)bytes + i * element->size,
		                  error))
			return false;
	}
	return true;
}

static G_GNUC_PRINTF(2, 0) void append_text(void *text, const char *format, va_list arguments)
{
	g_string_append_vprintf(text, format, arguments);
}

struct printer {
	GString *out;
	const struct btf *types;
	struct btf_dump *dump;
};

/* A map that gives only sizes has no types. */
static void append_value(const struct printer *printer, unsigned id, const uint8_t *bytes,
                         size_t size)
{
	const struct btf_type *type = custom_type_resolve(printer->types, id);
	LIBBPF_OPTS(btf_dump_type_data_opts, options, .compact = true, .emit_zeroes = true,
	            .skip_names = !btf_is_composite(type));

	if (id && btf_dump__dump_type_data(printer->dump, id, bytes, size, &options) >= 0)
		return;
	for (size_t i = 0; i < size; i++)
		g_string_append_printf(printer->out, "%02x", bytes[i]);
}

/* As numbers, which most keys are. */
static int compare_keys(const void *a, const void *b, void *size)
{
	for (size_t i = *(size_t *)size; i--;) {
		int difference = ((const uint8_t *)a)[i] - ((const uint8_t *)b)[i];

		if (difference)
			return difference;
	}
	return 0;
}

/* A hash table that is still changing may start again from its first key. */
static GArray *sorted_keys(const struct bpf_map *map)
{
	size_t size = bpf_map__key_size(map);
	GArray *keys = g_array_new(FALSE, FALSE, MAX(size, 1));
	g_autofree void *key = g_malloc0(size);

	while (keys->len < bpf_map__max_entries(map) &&
	       bpf_map_get_next_key(bpf_map__fd(map), keys->len ? key : nullptr, key) == 0)
		g_array_append_vals(keys, key, 1);
	g_array_sort_with_data(keys, compare_keys, &size);
	return keys;
}

static bool is_per_cpu(enum bpf_map_type type)
{
	return type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
	       type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
}

void custom_map_append(GString *out, const struct btf *types, const struct bpf_map *map)
{
	struct printer printer = { out, types, btf_dump__new(types, append_text, out, nullptr) };
	size_t copies = is_per_cpu(bpf_map__type(map)) ? libbpf_num_possible_cpus() : 1;
	size_t key_size = bpf_map__key_size(map), size = bpf_map__value_size(map);
	size_t stride = (size + 7) / 8 * 8;
	g_autofree uint8_t *values = g_malloc0_n(copies, stride);
	g_autoptr(GArray) keys = sorted_keys(map);

	for (size_t i = 0; printer.dump && i < keys->len; i++) {
		const uint8_t *key = (uint8_t *)keys->data + i * key_size;

		if (bpf_map_lookup_elem(bpf_map__fd(map), key, values) < 0)
			continue;
		g_string_append(out, "  ");
		append_value(&printer, bpf_map__btf_key_type_id(map), key, key_size);
		g_string_append_c(out, ':');
		for (size_t copy = 0; copy < copies; copy++) {
			g_string_append_c(out, ' ');
			append_value(&printer, bpf_map__btf_value_type_id(map),
			             values + copy * stride, size);
		}
		g_string_append_c(out, '\n');
	}
	btf_dump__free(printer.dump);
}
