#include "symbol/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "binary/io_helper.h"

struct Debuginfod {
	void *client;
	void (*end)(void *client);
	int (*find)(void *client, const unsigned char *id, int size, char **path);
	bool has_timed_out;

	/* The client has no call that cancels a request at once, so each runs on a thread. */
	struct build_id id;
	int result; /* a descriptor or a negative errno value */
	GAsyncQueue *finished;
	bool is_abandoned; /* the thread still uses this structure */
};

static bool load(Debuginfod *servers, GError **error)
{
	const char *urls = g_getenv("DEBUGINFOD_URLS");

	if (!urls || !*urls)
		return fail_usage(error, "--debuginfod has no server to ask; set DEBUGINFOD_URLS, "
		                         "which sudo drops unless it is given after the word sudo");

	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);

	if (!library)
		return fail(error,
		            "--debuginfod cannot load its library (%s); install libdebuginfod1",
		            dlerror());

	void *(*begin)(void) = dlsym(library, "debuginfod_begin");

	servers->end = dlsym(library, "debuginfod_end");
	servers->find = dlsym(library, "debuginfod_find_debuginfo");
	servers->client = begin();
	dlclose(library);
	return servers->client ||
	       fail(error, "cannot start a debuginfod client; drop --debuginfod");
}

Debuginfod *debuginfod_new(GError **error)
{
	Debuginfod servers = {};

	if (!load(&servers, error))
		return nullptr;
	servers.finished = g_async_queue_new();
	return g_memdup2(&servers, sizeof(servers));
}

void debuginfod_free(Debuginfod *servers)
{
	/* Only a signal abandons a request, so the process is about to exit. */
	if (!servers || servers->is_abandoned)
		return;
	servers->end(servers->client);
	g_async_queue_unref(servers->finished);
	g_free(servers);
}

static void *run_request(void *data)
{
	Debuginfod *servers = data;

	servers->result =
		servers->find(servers->client, servers->id.bytes, servers->id.size, nullptr);
	g_async_queue_push(servers->finished, servers);
	return nullptr;
}

/* Returns a descriptor or a negative errno value. */
static int wait_for_request(Debuginfod *servers)
{
	struct interruptible_wait wait = interrupt_begin_wait("the debuginfod server");
	GThread *thread = g_thread_new("hybtrace-fetch", run_request, servers);
	bool is_finished = false;

	while (!is_finished && !interrupt_should_abandon_wait(&wait))
		is_finished = g_async_queue_timeout_pop(servers->finished,
		                                        INTERRUPT_POLL_INTERVAL_MS * 1000);
	interrupt_end_wait(&wait);
	if (!is_finished) {
		servers->is_abandoned = true;
		g_thread_unref(thread);
		return -ETIME;
	}
	g_thread_join(thread);
	return servers->result;
}

int debuginfod_fetch(Debuginfod *servers, const struct build_id *id)
{
	if (!servers->has_timed_out) {
		servers->id = *id;

		int result = wait_for_request(servers);

		if (result != -ETIME && result != -ETIMEDOUT)
			return MAX(result, -1);
		servers->has_timed_out = true;
		log_warning("the debuginfod server does not respond; continuing without it");
	}
	io_helper_fail(ETIMEDOUT);
	return -1;
}
