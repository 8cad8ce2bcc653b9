#include "symbol/namer.h"

#include <string.h>

#include "base/error.h"
#include "symbol/demangle.h"
#include "symbol/hint.h"
#include "symbol/image_names.h"

#define KERNEL_MAPPING "[kernel]"
#define ANONYMOUS_NAME "[anon]"

struct Namer {
	struct naming naming;
	KernelNames *kernel;
	Hint *hint;
};

/* Frames that have the same kind and owner, in order of address. */
struct batch {
	const struct raw_frame *const *frames;
	size_t count;
	/* Where the answers go. */
	Profile *profile;
	const struct raw_frame *first_frame;
	uint32_t *locations;
};

static const char *const remedies[] = {
	[GAP_STRIPPED] = "stripped; install its debug symbols (a -dbgsym or -debuginfo package), "
			 "or pass --debug-dir or --debuginfod",
	[GAP_DEBUG_FILE_MISMATCH] = "its debug file is from another build; install the one that "
				    "matches, or pass --debug-dir or --debuginfod",
	[GAP_UNREACHABLE] = "not ELF, or gone or changed before it could be opened; keep the file "
			    "in place, and run as root",
	[GAP_REWRITTEN] = "overwritten during the run; replace files by renaming new ones",
	[GAP_TIMED_OUT] = "its symbols are on a file system or server that did not respond; check "
			  "that, or use a local copy",
	[GAP_TOO_LARGE_TO_COPY] = "its symbols are on a remote file system and too large to copy "
				  "into memory; put the file on a local disk",
	[GAP_DESCRIPTOR_LIMIT] = "too many files were open; raise 'ulimit -n'",
};

static const char jit_remedy[] =
	"generated code; have it write a perf map (node --perf-basic-prof, "
	"java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit)";

void namer_options_register(struct namer_options *options, GOptionGroup *group)
{
	const GOptionEntry entries[] = {
		{ "debug-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->debug_directories,
		  "Also look for debug files in DIR (may be repeated)", "DIR" },
		{ "debuginfod", 0, 0, G_OPTION_ARG_NONE, &options->debuginfod,
		  "Download debug files from the servers in $DEBUGINFOD_URLS" },
		{ "no-demangle", 0, 0, G_OPTION_ARG_NONE, &options->no_demangle,
		  "Show symbols exactly as the files have them" },
		{ nullptr },
	};

	g_option_group_add_entries(group, entries);
}

void namer_options_clear(struct namer_options *options)
{
	g_clear_pointer(&options->debug_directories, g_strfreev);
}

static bool check_directories(char **directories, GError **error)
{
	for (; directories && *directories; directories++) {
		if (!g_file_test(*directories, G_FILE_TEST_IS_DIR))
			return fail_usage(error,
			                  "--debug-dir %s is not a directory; give the one that "
			                  "holds the debug files",
			                  *directories);
	}
	return true;
}

Namer *namer_new(const struct namer_options *options, GError **error)
{
	Debuginfod *debuginfod = nullptr;

	if (!check_directories(options->debug_directories, error) ||
	    (options->debuginfod && !(debuginfod = debuginfod_new(error))))
		return nullptr;

	Namer *namer = g_new(Namer, 1);

	*namer = (Namer){ .naming = { .debug_directories = g_strdupv(options->debug_directories),
		                      .debuginfod = debuginfod,
		                      .demangle = !options->no_demangle,
		                      .inlined = !options->no_inline,
		                      .lines = options->lines },
		          .kernel = kernel_names_new(),
		          .hint = hint_new() };
	return namer;
}

void namer_free(Namer *namer)
{
	if (!namer)
		return;
	hint_free(namer->hint);
	kernel_names_free(namer->kernel);
	debuginfod_free(namer->naming.debuginfod);
	g_strfreev(namer->naming.debug_directories);
	g_free(namer);
}

KernelNames *namer_kernel_names(const Namer *namer)
{
	return namer->kernel;
}

char *namer_hint(const Namer *namer)
{
	return hint_format(namer->hint);
}

static void answer(const struct batch *batch, size_t index, uint32_t location)
{
	batch->locations[batch->frames[index] - batch->first_frame] = location;
}

static uint32_t add_place(Profile *profile, uint32_t mapping, const struct place *place)
{
	struct profile_line lines[MAX_SOURCE_FRAMES];

	for (uint32_t i = 0; i < place->count; i++) {
		const struct source_frame *frame = &place->frames[i];
		enum frame_kind kind = i + 1 < place->count ? FRAME_INLINED : FRAME_USER;

		lines[i] = (struct profile_line){ profile_add_function(profile, frame->function,
			                                               frame->file, kind),
			                          frame->line };
	}
	return profile_add_location(profile, mapping, place->offset, lines, place->count);
}

static void name_file_frames(Namer *namer, const struct batch *batch)
{
	Image *image = batch->frames[0]->image;
	ImageNames *names = image_names_of(image);
	g_autofree uint64_t *offsets = g_new(uint64_t, batch->count);
	uint64_t unnamed = 0;

	for (size_t i = 0; i < batch->count; i++)
		offsets[i] = batch->frames[i]->address;
	image_names_learn(names, &namer->naming, offsets, batch->count);

	uint32_t mapping =
		profile_add_mapping(batch->profile, image_path(image), image_names_build_id(names));

	for (size_t i = 0; i < batch->count; i++) {
		const struct place *place = image_names_place(names, offsets[i]);

		answer(batch, i, add_place(batch->profile, mapping, place));
		unnamed += place->is_named ? 0 : batch->frames[i]->leaf_samples;
	}
	hint_add_unnamed(namer->hint, image_path(image), remedies[image_names_gap(names)], unnamed);
}

/* Kernel addresses stay out of the profile, which may be shared: they would undo KASLR. */
static uint32_t add_kernel_location(const Namer *namer, Profile *profile, char *name)
{
	char *module = name ? strstr(name, " [") : nullptr;

	if (module)
		*module++ = '\0';

	g_autofree char *readable = name && namer->naming.demangle ? demangle(name) : nullptr;
	struct profile_line line = { profile_add_function(
		profile, readable ?: name ?: KERNEL_MAPPING, nullptr, FRAME_KERNEL) };

	return profile_add_location(profile,
	                            profile_add_mapping(profile, module ?: KERNEL_MAPPING, nullptr),
	                            0, &line, 1);
}

static void name_kernel_frames(Namer *namer, const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		const struct raw_frame *frame = batch->frames[i];
		g_autofree char *name =
			kernel_names_find(namer->kernel, frame->address,
		                          (struct time_span){ frame->time, frame->until });

		answer(batch, i, add_kernel_location(namer, batch->profile, name));
	}
}

static void name_anonymous_frames(Namer *namer, const struct batch *batch)
{
	Jit *jit = batch->frames[0]->jit;
	g_autofree struct jit_query *queries = g_new(struct jit_query, batch->count);
	g_autofree char *process = g_strdup_printf("process %d", jit_pid(jit));
	uint64_t unnamed = 0;

	for (size_t i = 0; i < batch->count; i++)
		queries[i] =
			(struct jit_query){ batch->frames[i]->address, batch->frames[i]->time };

	int error = jit_name(jit, queries, batch->count);

	for (size_t i = 0; i < batch->count; i++) {
		g_autofree char *name = queries[i].name;

		answer(batch, i,
		       profile_add_named_location(batch->profile, name ?: ANONYMOUS_NAME,
		                                  FRAME_JIT));
		unnamed += name ? 0 : batch->frames[i]->leaf_samples;
	}
	hint_add_unnamed(namer->hint, process,
	                 error ? remedies[name_gap_from_error(error, GAP_UNREACHABLE)] : jit_remedy,
	                 unnamed);
}

static void name_interpreted_frames(const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		const ScriptCode *code = batch->frames[i]->code;
		struct profile_line line = { profile_add_function(batch->profile, code->name,
			                                          code->file, FRAME_JIT),
			                     batch->frames[i]->address };

		answer(batch, i, profile_add_location(batch->profile, PROFILE_NONE, 0, &line, 1));
	}
}

static void name_unmapped_frames(const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		answer(batch, i,
		       profile_add_named_location(batch->profile, MARKER_UNKNOWN, FRAME_MARKER));
}

static void name_batch(Namer *namer, const struct batch *batch)
{
	enum raw_frame_kind kind = batch->frames[0]->kind;

	if (kind == RAW_FRAME_FILE)
		name_file_frames(namer, batch);
	else if (kind == RAW_FRAME_KERNEL)
		name_kernel_frames(namer, batch);
	else if (kind == RAW_FRAME_ANONYMOUS)
		name_anonymous_frames(namer, batch);
	else if (kind == RAW_FRAME_INTERPRETED)
		name_interpreted_frames(batch);
	else
		name_unmapped_frames(batch);
}

/* Equal for the frames of one batch: what they belong to, or else their kind. */
static uintptr_t batch_key(const struct raw_frame *frame)
{
	if (frame->kind == RAW_FRAME_FILE)
		return (uintptr_t)frame->image;
	return frame->kind == RAW_FRAME_ANONYMOUS ? (uintptr_t)frame->jit : frame->kind;
}

static int compare_frames(const void *a, const void *b)
{
	const struct raw_frame *left = *(const struct raw_frame *const *)a;
	const struct raw_frame *right = *(const struct raw_frame *const *)b;

	if (batch_key(left) != batch_key(right))
		return batch_key(left) < batch_key(right) ? -1 : 1;
	return (left->address > right->address) - (left->address < right->address);
}

void namer_locate(Namer *namer, const struct raw_frame *frames, size_t count, Profile *profile,
                  uint32_t *locations)
{
	struct batch batch = { .profile = profile, .first_frame = frames, .locations = locations };
	g_autoptr(GPtrArray) sorted = g_ptr_array_sized_new(count);

	for (size_t i = 0; i < count; i++) {
		g_ptr_array_add(sorted, (void *)&frames[i]);
		hint_add_samples(namer->hint, frames[i].leaf_samples);
	}
	g_ptr_array_sort(sorted, compare_frames);
	for (size_t start = 0; start < count; start += batch.count) {
		batch.frames = (const struct raw_frame *const *)sorted->pdata + start;
		batch.count = 1;
		while (start + batch.count < count &&
		       batch_key(batch.frames[batch.count]) == batch_key(batch.frames[0]))
			batch.count++;
		name_batch(namer, &batch);
	}
}
