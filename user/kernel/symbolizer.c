#include "kernel/symbolizer.h"

#include <bpf/bpf.h>

#include "base/log.h"
#include "kernel/object.h"
#include "symbolizer_state.h"

alignas(8) static const uint8_t symbolizer_object[] = {
#embed "symbolizer.bpf.o"
};

struct Symbolizer {
	GMutex lock;
	Object *object;
	struct symbolizer_state *state; /* Null unless the program is loaded */
	int program;
	bool has_tried;
};

Symbolizer *symbolizer_new(void)
{
	Symbolizer *symbolizer = g_new0(Symbolizer, 1);

	g_mutex_init(&symbolizer->lock);
	return symbolizer;
}

void symbolizer_free(Symbolizer *symbolizer)
{
	g_clear_pointer(&symbolizer->object, object_free);
	g_mutex_clear(&symbolizer->lock);
	g_free(symbolizer);
}

static void load(Symbolizer *symbolizer)
{
	g_autoptr(GError) error = nullptr;
	Object *object = object_open(symbolizer_object, sizeof(symbolizer_object), &error);

	symbolizer->has_tried = true;
	symbolizer->object = object;
	if (object)
		object_choose(object, "symbolize");
	if (object && object_load(object, &error)) {
		symbolizer->program = object_program_fd(object, "symbolize");
		symbolizer->state = object_map_memory(object, ".data.state", &error);
	}
	if (error)
		log_debug("kernel frames will have no names: %s", error->message);
}

static const char *ask(Symbolizer *symbolizer, uint64_t address)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	if (!symbolizer->has_tried)
		load(symbolizer);

	struct symbolizer_state *state = symbolizer->state;

	if (!state)
		return nullptr;
	state->address = address;
	/* For an address that it does not know, the kernel prints the number. */
	if (bpf_prog_test_run_opts(symbolizer->program, &run) || run.retval ||
	    !g_ascii_isgraph(*state->name) || g_ascii_isdigit(*state->name))
		return nullptr;
	return state->name;
}

char *symbolizer_name(Symbolizer *symbolizer, uint64_t address)
{
	g_mutex_lock(&symbolizer->lock);

	char *name = g_strdup(ask(symbolizer, address));

	g_mutex_unlock(&symbolizer->lock);
	return name;
}
