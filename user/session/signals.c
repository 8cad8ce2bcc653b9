#include "session/signals.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/privileges.h"

bool signals_take(struct signals *signals, GError **error)
{
	struct sigaction hang_up;
	sigset_t taken, unblocked;

	sigemptyset(&taken);
	sigaddset(&taken, SIGINT);
	sigaddset(&taken, SIGTERM);
	sigaddset(&taken, SIGUSR2);
	sigaddset(&taken, SIGCHLD);
	/* nohup asks for the run to go on. */
	if (sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
		sigaddset(&taken, SIGHUP);
	signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals->fd < 0)
		return fail(error, "cannot watch for signals: %s; raise 'ulimit -n'",
		            g_strerror(errno));
	/* A closed pipe is then an error to report, and the profile is still written. */
	sigaddset(&taken, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &taken, &signals->former_mask);
	sigemptyset(&unblocked);
	sigaddset(&unblocked, PRIVILEGES_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &unblocked, nullptr);
	/* If it were ignored, the kernel would throw the command's status away. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL },
	          &signals->former_child_action);
	return true;
}

void signals_restore(const struct signals *signals)
{
	sigaction(SIGCHLD, &signals->former_child_action, nullptr);
	pthread_sigmask(SIG_SETMASK, &signals->former_mask, nullptr);
}

bool signals_next(const struct signals *signals, bool wait, struct signal_event *event)
{
	struct signalfd_siginfo info;

	if (wait)
		poll(&(struct pollfd){ signals->fd, POLLIN }, 1, -1);
	if (read(signals->fd, &info, sizeof(info)) != sizeof(info))
		return false;
	event->number = (int)info.ssi_signo;
	/* A terminal that closes sends SIGHUP to the session's leader alone. */
	event->reached_process_group =
		info.ssi_code == SI_KERNEL && (event->number != SIGHUP || getsid(0) != getpid());
	if (signal_ends_run(event->number))
		interrupt_request();
	return true;
}
