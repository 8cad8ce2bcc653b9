#include "unit.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/privileges.h"

#define X32_EXECVE (0x40000000 | 520)

/* Dropping cannot be undone, so `check` runs in a child. */
static void assert_true_in_child(bool (*check)(void))
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(check() ? 0 : 1);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

/* Without the filter, each call would fail with another error, since it has no path. */
static bool check_exec_is_forbidden(void)
{
	privileges_drop(0);

	bool is_forbidden = syscall(SYS_execve, 0, 0, 0) < 0 && errno == EPERM &&
	                    syscall(SYS_execveat, 0, 0, 0, 0, 0) < 0 && errno == EPERM;

#ifdef __x86_64__
	is_forbidden &= syscall(X32_EXECVE, 0, 0, 0) < 0 && errno == EPERM;
#endif
	return is_forbidden;
}

static void exec_fails_with_eperm(void **state)
{
	assert_true_in_child(check_exec_is_forbidden);
}

static void *read_status_after_drop(void *signal_queue)
{
	char *status = nullptr;

	g_async_queue_pop(signal_queue);
	g_file_get_contents("/proc/thread-self/status", &status, nullptr, nullptr);
	return status;
}

static bool check_existing_thread_is_restricted(void)
{
	GAsyncQueue *signal_queue = g_async_queue_new();
	GThread *thread = g_thread_new("existing", read_status_after_drop, signal_queue);

	privileges_drop(0);
	g_async_queue_push(signal_queue, signal_queue);

	const char *status = g_thread_join(thread);

	return strstr(status, "CapPrm:\t0000000000000000\n") && strstr(status, "Seccomp:\t2\n");
}

static void a_thread_that_already_exists_is_restricted(void **state)
{
	assert_true_in_child(check_existing_thread_is_restricted);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exec_fails_with_eperm),
		cmocka_unit_test(a_thread_that_already_exists_is_restricted),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
