/* hybtrace top: a live view in the terminal. The screen has a thread of its own. */
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "cmd/arguments.h"
#include "cmd/commands.h"
#include "cmd/session_options.h"
#include "cmd/top_console.h"
#include "cmd/top_screen.h"
#include "format/output.h"
#include "format/writers.h"
#include "session/command.h"
#include "session/session.h"
#include "session/targets.h"

#define SUMMARY                                                                                    \
	"Watch the hottest functions and processes; with no target, those of the whole machine.\n" \
	"-o also saves the whole run."

typedef struct {
	struct session_options session;
	OutputOptions output;
} TopOptions;

static void top_options_clear(TopOptions *options)
{
	session_options_clear(&options->session);
	output_options_clear(&options->output);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TopOptions, top_options_clear)

struct top {
	Session *session;
	Output *output;
	TopModel *model;
	TopScreen *screen;
	TopConsole *console;
	GAsyncQueue *snapshots;
	int wake;
	gboolean has_ended;
	bool user_quit;
};

static bool parse_options(TopOptions *options, char **argv, GError **error)
{
	g_autoptr(GOptionContext) context =
		arguments_context("top", "[-- COMMAND [ARG...]]", SUMMARY);
	struct session_options *session = &options->session;

	session_options_add(session, context);
	session_options_add_timing(session, context);
	output_options_add(&options->output, g_option_context_get_main_group(context));
	if (!arguments_parse(context, argv, true, &session->target.command, error))
		return false;
	session->target.all |= !target_is_given(&session->target);
	session->names.no_inline = options->output.view.no_inline;
	session->names.lines = true;
	if (!session->interval)
		session->interval = g_strdup("1s");
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return fail_usage(error, "top needs a terminal; for a file each second, run: "
		                         "hybtrace --interval 1s -o top-%%n.txt");
	return true;
}

static bool take_snapshot(Profile *profile, void *data, GError **error)
{
	struct top *top = data;

	g_async_queue_push(top->snapshots, profile_ref(profile));
	/* While the terminal is stalled, keep only what the model would. */
	if (g_async_queue_length(top->snapshots) > TOP_HISTORY_LENGTH)
		profile_unref(g_async_queue_try_pop(top->snapshots));
	eventfd_write(top->wake, 1);
	return output_add_snapshot(top->output, profile, error);
}

/* ncurses' handlers draw, so only the screen's thread may run them. */
static void mask_terminal_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGWINCH);
	sigaddset(&signals, SIGTSTP);
	pthread_sigmask(how, &signals, nullptr);
}

static void take_news(struct top *top)
{
	eventfd_read(top->wake, &(eventfd_t){});
	for (Profile *snapshot; (snapshot = g_async_queue_try_pop(top->snapshots));)
		top_model_add(top->model, snapshot);
	top_model_refresh(top->model);
}

static gpointer run_screen(gpointer data)
{
	struct top *top = data;
	struct pollfd keys_news_output[] = { { top_screen_fd(top->screen), POLLIN },
		                             { top->wake, POLLIN },
		                             { top_console_fd(top->console), POLLIN } };
	struct pollfd *keys = &keys_news_output[0], *news = keys + 1, *output = keys + 2;

	mask_terminal_signals(SIG_UNBLOCK);
	top_screen_draw(top->screen);
	while (!g_atomic_int_get(&top->has_ended)) {
		bool was_signalled = poll(keys, G_N_ELEMENTS(keys_news_output), -1) < 0;

		if (output->revents)
			top_console_drain(top->console);
		if (news->revents)
			take_news(top);
		if (!was_signalled && !keys->revents && !news->revents)
			continue;

		bool has_hung_up = keys->revents & (POLLHUP | POLLERR);

		/* The kernel's SIGHUP may come later, and the command must not get SIGTERM first.
		 */
		if (has_hung_up)
			kill(getpid(), SIGHUP);
		if (has_hung_up || !top_screen_take_keys(top->screen)) {
			interrupt_request();
			top->user_quit = true;
			keys->fd = -1;
			session_stop(top->session);
		}
		top_screen_draw(top->screen);
	}
	return nullptr;
}

/* Returns the command's status. The console is drained for as long as the command lives. */
static int watch(struct top *top, GError **error)
{
	if (!session_start(top->session, error))
		return ERROR_FAILURE;

	GThread *thread = g_thread_new("hybtrace-top", run_screen, top);
	bool served = session_run(top->session, error);

	output_finish(top->output, served ? error : nullptr);

	int status = session_exit_status(top->session);

	g_atomic_int_set(&top->has_ended, true);
	eventfd_write(top->wake, 1);
	/* The files are written, and all that remains would block on the terminal. */
	if (!interrupt_wait_for_fd(top_screen_fd(top->screen), POLLOUT, nullptr)) {
		top_screen_restore_modes(top->screen);
		_exit(status ?: *error != nullptr);
	}
	g_thread_join(thread);
	take_news(top);
	return status;
}

static int run(struct top *top, GError **error)
{
	if (!session_prepare(top->session, error))
		return ERROR_FAILURE;
	mask_terminal_signals(SIG_BLOCK);
	top->screen = top_screen_open(top->model, error);
	if (!top->screen)
		return ERROR_FAILURE;
	top->console = top_console_divert(error);

	int status = top->console ? watch(top, error) : ERROR_FAILURE;

	top_screen_close(top->screen);
	if (top->console)
		top_console_restore(top->console);
	/* When the target ends, the screen goes before anyone has read it. */
	if (!top->user_quit && top->model->view)
		summary_write_brief(top->model->view, stdout);

	g_autofree char *files = output_describe_files(top->output);

	if (files)
		log_info("Wrote %s", files);
	/* With ERROR_FAILURE, *error may be a failure to start, whose code is the status. */
	return status == ERROR_FAILURE ? status : command_resolve_exit_status(status, error);
}

int command_top(int argc, char **argv, GError **error)
{
	g_auto(TopOptions) options = { .output.source = OUTPUT_OF_SCREEN };

	if (!parse_options(&options, argv, error))
		return ERROR_FAILURE;

	g_autoptr(Output) output = output_new(&options.output, error);

	if (!output)
		return ERROR_FAILURE;

	g_autoptr(TopModel) model = top_model_new(&options.output.view);
	g_autoptr(GAsyncQueue) snapshots = g_async_queue_new_full((GDestroyNotify)profile_unref);
	autoclose int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct top top = { .output = output, .model = model, .snapshots = snapshots, .wake = wake };
	struct session_sink sink = { output_labels(output), .handle = take_snapshot, .data = &top };
	g_autoptr(Session) session = session_new(&options.session, &sink, error);
	g_autoptr(Profile) events = session ? profile_for_plan(session_plan(session)) : nullptr;

	if (!session || !output_check_events(output, events, error))
		return ERROR_FAILURE;
	top.session = session;
	return run(&top, error);
}
