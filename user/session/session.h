/* One recording, from its options to its last profile. */
#pragma once

#include "session/options.h"
#include "session/recorder.h"
#include "session/worker.h"

typedef struct Session Session;

/* Where the profiles go. */
struct session_sink {
	const char *const *labels; /* the keys that it uses */
	bool takes_stdout;         /* so a command's goes to stderr */
	profile_handler *handle;   /* gets each snapshot, the last included, on another thread */
	/*
	 * Optional: called about twice a second on the session's own thread, which must not wait.
	 */
	void (*show_progress)(const struct recorder_totals *totals, uint64_t elapsed, void *data);
	void *data;
};

/* Checks the options, and starts nothing. They and the sink must outlive the session. */
Session *session_new(const struct session_options *options, const struct session_sink *sink,
                     GError **error);
void session_free(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

const Plan *session_plan(const Session *session);

/* Loads and attaches. It takes over the signals, so no other thread may exist yet. */
bool session_prepare(Session *session, GError **error);

/* Makes the events live, says so, and runs the command. */
bool session_start(Session *session, GError **error);

/* Records until the run ends and the sink has had the last snapshot. Fails only if the sink did. */
bool session_run(Session *session, GError **error);

/* Ends the run, as SIGTERM would. Any thread may call it once the session is prepared. */
void session_stop(Session *session);

/* The part of the run so far for which an event has had a counter. The sink may ask. */
double session_running_share(const Session *session, unsigned event);

/* After the run. */

struct recorder_totals session_totals(const Session *session);

/* What to install or pass for more names, to be freed; or null. */
char *session_hint(const Session *session);

/* Detaches, waits for the command, and returns its exit status; 0 if there is none. */
int session_exit_status(Session *session);
