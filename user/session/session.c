#include "session/session.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"
#include "base/privileges.h"
#include "perf/open.h"
#include "session/command.h"
#include "session/control_channel.h"
#include "session/event_switch.h"
#include "session/exit_watchdog.h"
#include "session/priority.h"
#include "session/retained_privileges.h"
#include "session/targets.h"

/* The first tick comes early, so that a short run's debug files are read before it ends. */
#define FIRST_TICK (50 * NS_PER_MS)
#define TICK (500 * NS_PER_MS)
#define ALERT_TICK (2 * NS_PER_MS)
#define POLLING_TICK (100 * NS_PER_MS)

/* What the loop waits for, as bits. */
enum wake {
	WAKE_RING = 1 << 0,
	WAKE_SOURCES = 1 << 1,
	WAKE_SIGNAL = 1 << 2,
	WAKE_TARGET = 1 << 3,
	WAKE_REQUEST = 1 << 4, /* from the control channel, the worker or session_stop() */
};

struct Session {
	const struct session_options *options;
	const struct session_sink *sink;
	Plan *plan;
	Namer *namer;
	Command *command;
	Targets *targets;
	ControlChannel *control;
	Sources *sources;
	Kernel *kernel;
	Recorder *recorder;
	Worker *worker;
	ExitWatchdog *exit_watchdog; /* from the end of the run until its outputs are written */
	struct signals signals;
	struct priority priority;
	int epoll, notify;

	uint64_t start, next_tick, next_interval;
	bool owes_answer; /* to a request for a snapshot or a stop, once it has been written */
	bool has_logged_output_error, has_logged_merge;
	gboolean must_stop;
	struct signal_event stop_signal;
	struct recorder_totals totals;
};

Session *session_new(const struct session_options *options, const struct session_sink *sink,
                     GError **error)
{
	g_autoptr(Session) session = g_new(Session, 1);

	*session = (Session){ options, sink, .signals.fd = -1, .epoll = -1, .notify = -1 };
	if (options->paused && !options->control) {
		(void)fail_usage(error, "nothing could end --paused; add --control fifo:PATH");
		return nullptr;
	}
	session->plan = plan_new(options, sink->labels, error);
	if (!session->plan)
		return nullptr;
	session->plan->kernel.settings.can_disable_events = options->control;
	return g_steal_pointer(&session);
}

static void stop_tracing(Session *session)
{
	g_clear_pointer(&session->exit_watchdog, exit_watchdog_stop);
	g_clear_pointer(&session->recorder, recorder_free);
	g_clear_pointer(&session->sources, sources_free);
	g_clear_pointer(&session->kernel, kernel_free);
}

void session_free(Session *session)
{
	stop_tracing(session);
	g_clear_pointer(&session->control, control_channel_free);
	g_clear_pointer(&session->targets, targets_free);
	g_clear_pointer(&session->command, command_free);
	g_clear_pointer(&session->namer, namer_free);
	g_clear_pointer(&session->plan, plan_free);
	descriptor_close(&session->signals.fd);
	descriptor_close(&session->epoll);
	descriptor_close(&session->notify);
	g_free(session);
}

const Plan *session_plan(const Session *session)
{
	return session->plan;
}

/* These steps fail for what the user typed, so they come before those that take time. */
static bool find_targets(Session *session, GError **error)
{
	const struct session_options *options = session->options;

	if (target_has_command(&options->target)) {
		session->command = command_new(options->target.command, options->target.as_root,
		                               session->sink->takes_stdout, error);
		if (!session->command)
			return false;
	}
	/* The command has noted the limit that it is to get. */
	perf_raise_descriptor_limit();
	session->targets = targets_new(&options->target, session->plan->filter, error);
	if (session->targets && options->control)
		session->control = control_channel_open(options->control, error);
	return session->targets && (session->control || !options->control);
}

static bool watch(Session *session, int fd, enum wake wake)
{
	struct epoll_event event = { EPOLLIN | EPOLLET, { .u32 = wake } };

	return epoll_ctl(session->epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool watch_all(Session *session, GError **error)
{
	session->epoll = epoll_create1(EPOLL_CLOEXEC);
	session->notify = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (session->epoll < 0 || session->notify < 0 ||
	    !watch(session, session->notify, WAKE_REQUEST) ||
	    !watch(session, session->signals.fd, WAKE_SIGNAL) ||
	    !watch(session, kernel_ring_fd(session->kernel), WAKE_RING) ||
	    !watch(session, sources_fd(session->sources), WAKE_SOURCES) ||
	    !watch(session, targets_fd(session->targets), WAKE_TARGET))
		return fail(error, "cannot wait for events: %s; raise 'ulimit -n'",
		            g_strerror(errno));
	return !session->control ||
	       watch(session, control_channel_fd(session->control), WAKE_REQUEST) ||
	       fail_usage(error, "--control cannot wait on that descriptor; give a FIFO or a pipe");
}

bool session_prepare(Session *session, GError **error)
{
	if (!find_targets(session, error) || !signals_take(&session->signals, error))
		return false;
	session->namer = namer_new(&session->options->names, error);
	session->sources =
		session->namer ? sources_open(session->plan, session->targets, error) : nullptr;
	session->kernel = session->sources ? kernel_load(&session->plan->kernel, error) : nullptr;
	if (!session->kernel || !sources_attach(session->sources, session->kernel, error) ||
	    !watch_all(session, error) || !descriptor_check_reserve(error))
		return false;
	session->recorder = recorder_new(session->plan, session->kernel, session->sources,
	                                 session->namer, targets_processes(session->targets));
	return true;
}

void session_stop(Session *session)
{
	g_atomic_int_set(&session->must_stop, true);
	eventfd_write(session->notify, 1);
}

static void take_snapshot(Session *session)
{
	worker_add(session->worker, recorder_snapshot(session->recorder));
	if (!session->has_logged_merge &&
	    worker_get_queue_stats(session->worker).merged_snapshots) {
		session->has_logged_merge = true;
		log_warning("the output has fallen behind, so snapshots are merged until it "
		            "catches up");
	}
}

static void obey_signals(Session *session)
{
	struct signal_event event;

	while (!session->stop_signal.number && signals_next(&session->signals, false, &event)) {
		if (event.number == SIGUSR2)
			take_snapshot(session);
		else if (signal_ends_run(event.number))
			session->stop_signal = event;
	}
	if (session->stop_signal.number ||
	    (session->command && command_has_exited(session->command)))
		session_stop(session);
}

/* An output error ends the run only if that would not end a command. */
static void check_output_error(Session *session)
{
	const GError *error = worker_get_error(session->worker);

	if (error && !session->command) {
		session_stop(session);
	} else if (error && !session->has_logged_output_error) {
		session->has_logged_output_error = true;
		log_warning("an output has failed, but the command and the recording go on: %s",
		            error->message);
	}
}

/* Requests are taken one at a time, so that the answers come in order. */
static void obey_requests(Session *session)
{
	check_output_error(session);
	while (session->control && !g_atomic_int_get(&session->must_stop)) {
		if (session->owes_answer && !worker_is_caught_up(session->worker))
			return;
		if (session->owes_answer)
			control_channel_acknowledge(session->control);

		const char *argument;
		enum request request = control_channel_next(session->control, &argument);

		session->owes_answer = request == REQUEST_SNAPSHOT || request == REQUEST_STOP;
		if (request == REQUEST_NONE)
			return;
		if (request == REQUEST_ENABLE || request == REQUEST_DISABLE)
			event_switch_set(session->recorder, session->kernel, session->plan->events,
			                 argument, request == REQUEST_ENABLE);
		else if (request == REQUEST_LIST_EVENTS)
			event_switch_list(session->plan->events);
		else if (request == REQUEST_SNAPSHOT)
			take_snapshot(session);
		else if (request == REQUEST_STOP)
			session_stop(session);
		if (!session->owes_answer)
			control_channel_acknowledge(session->control);
	}
}

/* A run with a command lasts as long as the command. */
static void check_targets(Session *session)
{
	if (targets_are_gone(session->targets) && !session->command)
		session_stop(session);
}

/* The recorder's totals, with what the worker's queue had no room for moved to `lost`. */
static struct recorder_totals get_totals(const Session *session)
{
	struct recorder_totals totals = recorder_totals(session->recorder);
	struct batch_queue_stats queue = worker_get_queue_stats(session->worker);

	totals.recorded -= queue.lost_samples;
	totals.lost += queue.lost_samples;
	totals.unwound_in_user -= queue.lost_unwound_in_user;
	totals.unwound_in_kernel -= queue.lost_samples - queue.lost_unwound_in_user;
	totals.truncated -= queue.lost_truncated;
	return totals;
}

static void tick(Session *session, uint64_t now)
{
	Batch *batch = recorder_tick(session->recorder);

	if (batch)
		worker_add(session->worker, batch);
	sources_follow_cpus(session->sources, true);
	check_targets(session);
	if (session->sink->show_progress) {
		struct recorder_totals totals = get_totals(session);

		session->sink->show_progress(&totals, now - session->start, session->sink->data);
	}
	session->next_tick = now + TICK;
}

/* Does what is due, and returns when the next thing is. */
static uint64_t keep_time(Session *session)
{
	const Plan *plan = session->plan;
	uint64_t now = clock_now(),
		 end = plan->duration ? session->start + plan->duration : UINT64_MAX;

	if (now >= end) {
		session_stop(session);
		return now;
	}
	if (now >= session->next_interval) {
		take_snapshot(session);
		session->next_interval =
			now + plan->interval - (now - session->start) % plan->interval;
	}
	if (now >= session->next_tick || recorder_wants_tick(session->recorder))
		tick(session, now);
	if (targets_need_polling(session->targets))
		end = MIN(end, now + POLLING_TICK);
	if (now < intake_news(recorder_intake(session->recorder))->alert_until)
		end = MIN(end, now + ALERT_TICK);
	return MIN(end, MIN(session->next_tick, session->next_interval));
}

static unsigned wait_until(Session *session, uint64_t time)
{
	uint64_t now = clock_now(), span = time > now ? time - now : 0;
	struct timespec timeout = { (time_t)(span / NS_PER_SECOND), (long)(span % NS_PER_SECOND) };
	struct epoll_event events[8];
	int count = epoll_pwait2(session->epoll, events, G_N_ELEMENTS(events), &timeout, nullptr);
	unsigned wakes = 0;

	for (int i = 0; i < count; i++)
		wakes |= events[i].data.u32;
	return wakes;
}

/* Drains the rings, and takes a snapshot if they held a trigger. */
static void drain_rings(Session *session)
{
	Intake *reader = recorder_intake(session->recorder);

	intake_drain(reader);
	if (intake_news(reader)->was_triggered) {
		intake_news(reader)->was_triggered = false;
		log_info("Triggered");
		take_snapshot(session);
	}
}

static void loop(Session *session)
{
	while (!g_atomic_int_get(&session->must_stop)) {
		unsigned wakes;

		drain_rings(session);
		wakes = wait_until(session, keep_time(session));
		if (wakes & WAKE_SOURCES)
			sources_follow_cpus(session->sources, false);
		if (wakes & WAKE_SIGNAL)
			obey_signals(session);
		if (wakes & WAKE_REQUEST)
			obey_requests(session);
		if ((wakes & WAKE_TARGET) || targets_need_polling(session->targets))
			check_targets(session);
	}
	/* A signal that came with the stop is the one to pass on. */
	obey_signals(session);
}

static void announce(const Session *session)
{
	g_autofree char *events = plan_describe_events(session->plan);

	log_info("Recording %s%s%s", events, session->options->paused ? ", paused" : "",
	         session->command || session->plan->duration ? "" : "; Ctrl-C ends it");
}

static bool fork_command(Session *session, GError **error)
{
	pid_t pid;

	if (!session->plan->traces_command)
		return command_fork(session->command, &session->signals, error) >= 0;
	kernel_expect_command(session->kernel);
	pid = command_fork(session->command, &session->signals, error);
	if (pid < 0)
		return false;
	processes_expect(intake_processes(recorder_intake(session->recorder)), pid);
	return sources_follow_command(session->sources, pid, error);
}

bool session_start(Session *session, GError **error)
{
	if (session->command && !fork_command(session, error))
		return false;
	privileges_drop(retained_privileges_compute(session->plan, session->command));
	session->worker = worker_start(session->plan, session->namer, session->sink->handle,
	                               session->sink->data, session->notify);
	session->priority = priority_raise(kernel_can_flood(session->kernel));
	session->start = clock_now();
	session->next_tick = session->start + FIRST_TICK;
	session->next_interval =
		session->plan->interval ? session->start + session->plan->interval : UINT64_MAX;
	recorder_set_enabled(session->recorder, !session->options->paused);
	announce(session);
	if (!session->command || command_exec(session->command, error))
		return true;
	worker_finish(g_steal_pointer(&session->worker), nullptr);
	return false;
}

bool session_run(Session *session, GError **error)
{
	loop(session);
	recorder_set_enabled(session->recorder, false);
	drain_rings(session);
	if (session->command)
		command_stop(session->command,
		             session->stop_signal.number ? &session->stop_signal : nullptr);
	priority_restore(session->priority);
	session->exit_watchdog = exit_watchdog_start(&session->signals);
	take_snapshot(session);
	recorder_report_gaps(session->recorder);
	session->totals = get_totals(session);
	sources_report_scaling(session->sources);
	custom_filters_dump(session->plan->kernel.custom);
	return worker_finish(g_steal_pointer(&session->worker), error);
}

double session_running_share(const Session *session, unsigned event)
{
	return sources_running_share(session->sources, event);
}

struct recorder_totals session_totals(const Session *session)
{
	return session->totals;
}

char *session_hint(const Session *session)
{
	return namer_hint(session->namer);
}

int session_exit_status(Session *session)
{
	if (session->owes_answer)
		control_channel_acknowledge(session->control);
	stop_tracing(session);
	return session->command ? command_wait(session->command, &session->signals) : 0;
}
