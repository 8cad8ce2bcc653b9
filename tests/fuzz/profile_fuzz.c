/* Whatever the readers accept must go through every writer, and survive being saved. */
#include <stdlib.h>

#include "format/comparison.h"
#include "format/reader.h"
#include "format/writers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct view_options defaults;

static GBytes *written(void (*write)(const View *, FILE *), Profile *profile)
{
	g_autoptr(View) view = view_new(profile, &defaults, PROFILE_NONE, nullptr);
	char *data;
	size_t size;
	FILE *stream = open_memstream(&data, &size);

	write(view, stream);
	(void)fclose(stream);
	return g_bytes_new_take(data, size);
}

static Profile *read_bytes(const void *data, size_t size)
{
	FILE *stream = fmemopen((void *)data, size, "r");
	Profile *profile = profile_read(stream, "input", nullptr);

	(void)fclose(stream);
	return profile;
}

static void write_for_people(Profile *profile)
{
	void (*const writers[])(const View *, FILE *) = { folded_write, svg_write, html_write,
		                                          summary_write };

	for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
		g_autoptr(GBytes) text = written(writers[i], profile);

		if (g_bytes_get_size(text) > 0 &&
		    !g_utf8_validate_len(g_bytes_get_data(text, nullptr), g_bytes_get_size(text),
		                         nullptr))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(Profile) profile = size ? read_bytes(data, size) : nullptr;

	if (!profile)
		return 0;
	write_for_people(profile);
	g_bytes_unref(written(speedscope_write, profile));

	g_autoptr(Profile) comparison = comparison_new(profile, profile, &defaults, nullptr);
	g_autoptr(GBytes) saved = written(pprof_write, profile);
	g_autoptr(Profile) again =
		read_bytes(g_bytes_get_data(saved, nullptr), g_bytes_get_size(saved));

	if (comparison)
		write_for_people(comparison);
	if (!again)
		abort();

	g_autoptr(GBytes) before = written(folded_write, profile);
	g_autoptr(GBytes) after = written(folded_write, again);

	if (!g_bytes_equal(before, after))
		abort();
	return 0;
}
