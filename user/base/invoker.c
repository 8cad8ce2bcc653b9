#include "base/invoker.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

struct Invoker {
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int group_count;
	char **environment;
};

static bool read_id(const char *variable, guint64 *id)
{
	const char *text = g_getenv(variable);

	/* The highest ID means "leave unchanged" to the kernel. */
	return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, nullptr);
}

bool invoker_ids(uid_t *uid, gid_t *gid)
{
	guint64 user, group;

	if (geteuid() != 0 || !read_id("SUDO_UID", &user) || !read_id("SUDO_GID", &group) ||
	    user == 0)
		return false;
	*uid = (uid_t)user;
	*gid = (gid_t)group;
	return true;
}

static void adopt_account(Invoker *invoker, const struct passwd *account)
{
	char **environment = invoker->environment;

	/* A call with too little room says how much it needs. */
	while (getgrouplist(account->pw_name, invoker->gid, invoker->groups,
	                    &invoker->group_count) < 0)
		invoker->groups = g_renew(gid_t, invoker->groups, invoker->group_count);

	environment = g_environ_setenv(environment, "HOME", account->pw_dir, true);
	environment = g_environ_setenv(environment, "USER", account->pw_name, true);
	environment = g_environ_setenv(environment, "LOGNAME", account->pw_name, true);
	invoker->environment = g_environ_setenv(environment, "SHELL", account->pw_shell, true);
}

Invoker *invoker_new(void)
{
	static const char *const of_sudo[] = { "SUDO_UID", "SUDO_GID", "SUDO_USER",
		                               "SUDO_COMMAND" };
	uid_t uid;
	gid_t gid;

	if (!invoker_ids(&uid, &gid))
		return nullptr;

	Invoker *invoker = g_new(Invoker, 1);
	const struct passwd *account = getpwuid(uid);

	*invoker = (Invoker){ .uid = uid, .gid = gid, .environment = g_get_environ() };
	for (size_t i = 0; i < G_N_ELEMENTS(of_sudo); i++)
		invoker->environment = g_environ_unsetenv(invoker->environment, of_sudo[i]);
	if (account)
		adopt_account(invoker, account);
	return invoker;
}

void invoker_free(Invoker *invoker)
{
	if (!invoker)
		return;
	g_free(invoker->groups);
	g_strfreev(invoker->environment);
	g_free(invoker);
}

char **invoker_environment(const Invoker *invoker)
{
	return invoker->environment;
}

bool invoker_become(const Invoker *invoker)
{
	/* The user ID goes last: it takes with it the right to change the others. */
	return setgroups((size_t)invoker->group_count, invoker->groups) == 0 &&
	       setresgid(invoker->gid, invoker->gid, invoker->gid) == 0 &&
	       setresuid(invoker->uid, invoker->uid, invoker->uid) == 0;
}
