#include "format/push.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "format/http.h"
#include "format/pyroscope.h"

#define MAX_QUEUE_BYTES ((size_t)32 * 1024 * 1024)
#define FIRST_BACK_OFF (250 * G_TIME_SPAN_MILLISECOND)
#define MAX_BACK_OFF (30 * G_TIME_SPAN_SECOND)
/* At the end, how long to wait for the next request to get through. */
#define FINAL_PATIENCE (5 * G_TIME_SPAN_SECOND)

struct Pusher {
	Pyroscope *pyroscope;
	Http *http;
	GThread *thread;
	atomic_bool stopped;
	GMutex lock; /* for all below */
	GCond changed;
	GQueue queue; /* of GBytes; the request in hand has left it */
	size_t queued_bytes;
	bool is_finishing;
	gint64 last_success;
	size_t added, sent, dropped;
	char *problem; /* why the latest request failed, if it did */
};

static char *environment_secret;

static bool is_printable(const char *text)
{
	for (const char *c = text; *c; c++) {
		if (g_ascii_iscntrl(*c))
			return false;
	}
	return *text;
}

void push_remove_secret_from_environment(void)
{
	char *value = getenv(PUSH_AUTH_VARIABLE);

	environment_secret = g_strdup(value);
	/* /proc/PID/environ shows the original memory, even after unsetenv(). */
	if (value)
		explicit_bzero(value, strlen(value));
	g_unsetenv(PUSH_AUTH_VARIABLE);
}

static bool read_secret(const char *path, char **secret, GError **error)
{
	*secret = path ? nullptr : g_strdup(environment_secret);
	if (path && !g_file_get_contents(path, secret, nullptr, error))
		return false;
	if (*secret && !is_printable(g_strstrip(*secret)))
		return fail_usage(error, "%s must hold one line: a token, or USER:PASSWORD",
		                  path ?: PUSH_AUTH_VARIABLE);
	return true;
}

static bool open_http(Pusher *pusher, const struct push_options *options, GError **error)
{
	g_autofree char *secret = nullptr;
	g_autofree char *tenant = options->tenant
	                                  ? g_strconcat("X-Scope-OrgID: ", options->tenant, nullptr)
	                                  : nullptr;

	if (options->tenant && !is_printable(options->tenant))
		return fail_usage(
			error,
			"--push-tenant is empty or holds a control character; give a plain name");
	if (options->ca_file && access(options->ca_file, R_OK) != 0)
		return fail(error, "cannot read --push-ca %s: %s", options->ca_file,
		            g_strerror(errno));
	if (!read_secret(options->auth_file, &secret, error))
		return false;
	pusher->http = http_new(&(struct http_options){ .url = options->url,
	                                                .path = PYROSCOPE_PUSH_PATH,
	                                                .secret = secret,
	                                                .header = tenant,
	                                                .ca_file = options->ca_file,
	                                                .cancelled = &pusher->stopped },
	                        error);
	return pusher->http != nullptr;
}

bool pusher_new(const struct push_options *options, const char *by, Pusher **pusher, GError **error)
{
	*pusher = nullptr;
	if (!options->url &&
	    (options->labels || options->tenant || options->auth_file || options->ca_file))
		return fail_usage(
			error,
			"--label and the --push-* options describe an upload; add --push URL");
	if (!options->url)
		return true;
	*pusher = g_new0(Pusher, 1);
	g_mutex_init(&(*pusher)->lock);
	g_cond_init(&(*pusher)->changed);
	(*pusher)->pyroscope = pyroscope_new(options->labels, by, error);
	if ((*pusher)->pyroscope && open_http(*pusher, options, error))
		return true;
	g_clear_pointer(pusher, pusher_free);
	return false;
}

/* Each function from here to send_all() is called with the lock held. */

static GBytes *take_oldest(Pusher *pusher)
{
	GBytes *request = g_queue_pop_head(&pusher->queue);

	pusher->queued_bytes -= g_bytes_get_size(request);
	return request;
}

/* An outage is one line in the log, however long it lasts. */
static void note_problem(Pusher *pusher, const GError *error)
{
	if (error && !pusher->is_finishing && g_strcmp0(error->message, pusher->problem) != 0)
		log_warning("cannot push: %s", error->message);
	if (!error && pusher->problem && !pusher->is_finishing)
		log_info("Pushing again; %zu profiles were dropped so far", pusher->dropped);
	g_free(pusher->problem);
	pusher->problem = error ? g_strdup(error->message) : nullptr;
}

/* The start of the end cuts a wait short. Chance keeps a fleet from retrying in step. */
static void back_off(Pusher *pusher, gint64 delay)
{
	gint64 until =
		g_get_monotonic_time() + (gint64)((double)delay * g_random_double_range(0.5, 1));
	bool was_finishing = pusher->is_finishing;

	while (!pusher->stopped && pusher->is_finishing == was_finishing &&
	       g_cond_wait_until(&pusher->changed, &pusher->lock, until))
		continue;
}

static bool send_one(Pusher *pusher, GBytes *request)
{
	for (gint64 delay = FIRST_BACK_OFF; !pusher->stopped;
	     delay = MIN(2 * delay, MAX_BACK_OFF)) {
		g_autoptr(GError) error = nullptr;

		g_mutex_unlock(&pusher->lock);
		enum http_outcome outcome = http_post(pusher->http, request, &error);
		g_mutex_lock(&pusher->lock);

		note_problem(pusher, error);
		if (outcome != HTTP_TRY_AGAIN)
			return outcome == HTTP_ACCEPTED;
		back_off(pusher, pusher->is_finishing ? MIN(delay, FINAL_PATIENCE / 5) : delay);
	}
	return false;
}

static gpointer send_all(gpointer data)
{
	Pusher *pusher = data;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, nullptr);
	g_mutex_lock(&pusher->lock);
	while (!pusher->stopped) {
		if (g_queue_is_empty(&pusher->queue)) {
			g_cond_wait(&pusher->changed, &pusher->lock);
			continue;
		}

		g_autoptr(GBytes) request = take_oldest(pusher);

		if (send_one(pusher, request)) {
			pusher->sent++;
			pusher->last_success = g_get_monotonic_time();
		} else {
			pusher->dropped++;
		}
		g_cond_broadcast(&pusher->changed);
	}
	g_mutex_unlock(&pusher->lock);
	return nullptr;
}

void pusher_add(Pusher *pusher, const View *view)
{
	g_autoptr(GPtrArray) requests = pyroscope_encode(pusher->pyroscope, view);

	g_mutex_lock(&pusher->lock);
	/* Room is made first, so that one large snapshot does not push out its own parts. */
	while (pusher->queued_bytes > MAX_QUEUE_BYTES) {
		g_bytes_unref(take_oldest(pusher));
		pusher->dropped++;
	}
	for (guint i = 0; i < requests->len; i++) {
		g_queue_push_tail(&pusher->queue, g_bytes_ref(requests->pdata[i]));
		pusher->queued_bytes += g_bytes_get_size(requests->pdata[i]);
	}
	pusher->added += requests->len;
	g_cond_broadcast(&pusher->changed);
	g_mutex_unlock(&pusher->lock);
	if (!pusher->thread)
		pusher->thread = g_thread_new("hybtrace-push", send_all, pusher);
}

static void stop(Pusher *pusher)
{
	g_mutex_lock(&pusher->lock);
	pusher->stopped = true;
	g_cond_broadcast(&pusher->changed);
	g_mutex_unlock(&pusher->lock);
	if (pusher->thread)
		g_thread_join(g_steal_pointer(&pusher->thread));
}

static void wait_for_queue(Pusher *pusher)
{
	struct interruptible_wait wait = interrupt_begin_wait("the --push server");

	g_mutex_lock(&pusher->lock);
	pusher->is_finishing = true;
	pusher->last_success = g_get_monotonic_time();
	g_cond_broadcast(&pusher->changed);
	while (pusher->sent + pusher->dropped < pusher->added &&
	       g_get_monotonic_time() < pusher->last_success + FINAL_PATIENCE &&
	       !interrupt_should_abandon_wait(&wait))
		g_cond_wait_until(&pusher->changed, &pusher->lock,
		                  g_get_monotonic_time() +
		                          INTERRUPT_POLL_INTERVAL_MS * G_TIME_SPAN_MILLISECOND);
	g_mutex_unlock(&pusher->lock);
	interrupt_end_wait(&wait);
}

bool pusher_finish(Pusher *pusher, GError **error)
{
	wait_for_queue(pusher);
	stop(pusher);

	size_t dropped = pusher->added - pusher->sent;

	if (dropped == 0) {
		log_info("Pushed %zu profile%s", pusher->sent, pusher->sent == 1 ? "" : "s");
		return true;
	}

	g_autofree char *message =
		g_strdup_printf("dropped %zu of %zu profiles that were to be pushed%s%s", dropped,
	                        pusher->added, pusher->problem ? ": " : "", pusher->problem ?: "");

	if (pusher->sent == 0)
		return fail(error, "%s", message);
	log_warning("%s", message);
	return true;
}

void pusher_free(Pusher *pusher)
{
	if (!pusher)
		return;
	stop(pusher);
	g_queue_clear_full(&pusher->queue, (GDestroyNotify)g_bytes_unref);
	g_mutex_clear(&pusher->lock);
	g_cond_clear(&pusher->changed);
	http_free(pusher->http);
	pyroscope_free(pusher->pyroscope);
	g_free(pusher->problem);
	g_free(pusher);
}
