/*
 * name_addresses [OPTIONS] FILE < ADDRESSES
 *
 * Names virtual addresses of a file, given in hex, as hybtrace would. Prints a line for each, of
 * tab-separated fields: function, source file and line for every frame, the innermost first.
 */
#include <inttypes.h>
#include <stdio.h>

#include "../unit/binary/mapped.h"
#include "symbol/namer.h"

static GArray *read_frames(Image *image)
{
	GArray *frames = g_array_new(false, false, sizeof(struct raw_frame));
	char line[64];

	while (fgets(line, sizeof(line), stdin)) {
		struct raw_frame frame = { .kind = RAW_FRAME_FILE, .image = image };

		elf_file_address_to_offset(image_file(image), g_ascii_strtoull(line, nullptr, 16),
		                           &frame.address);
		g_array_append_val(frames, frame);
	}
	return frames;
}

static void print_location(const Profile *profile, const struct profile_location *location)
{
	for (uint32_t i = 0; i < location->line_count; i++) {
		const struct profile_function *function =
			profile_function(profile, location->lines[i].function);

		printf("%s\t%s\t%" PRIu32 "%c", profile_string(profile, function->name),
		       profile_string(profile, function->file), location->lines[i].line,
		       i + 1 < location->line_count ? '\t' : '\n');
	}
}

int main(int argc, char **argv)
{
	struct namer_options options = { .lines = true };
	g_autoptr(GOptionContext) context = g_option_context_new("FILE");
	GOptionGroup *group = g_option_group_new("", "", "", nullptr, nullptr);

	namer_options_register(&options, group);
	g_option_context_set_main_group(context, group);
	if (!g_option_context_parse(context, &argc, &argv, nullptr) || argc != 2)
		return 2;

	g_autoptr(Namer) namer = namer_new(&options, nullptr);
	g_autoptr(ImageSet) set = image_set_new();
	g_autoptr(Image) image = open_image(set, argv[1]);
	g_autoptr(GArray) frames = read_frames(image);
	g_autoptr(Profile) profile = profile_new();
	g_autofree uint32_t *locations = g_new(uint32_t, frames->len);

	namer_locate(namer, (struct raw_frame *)frames->data, frames->len, profile, locations);
	for (guint i = 0; i < frames->len; i++)
		print_location(profile, profile_location(profile, locations[i]));
	namer_options_clear(&options);
	return 0;
}
