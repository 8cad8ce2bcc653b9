/* The user who called us through sudo: output files are theirs, and the command runs as them. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct Invoker Invoker;

/* False, and nothing is set, unless we are root on behalf of another user. */
bool invoker_ids(uid_t *uid, gid_t *gid);

/* Looks the user and their groups up; do so before fork(). Null where invoker_ids() is false. */
Invoker *invoker_new(void);
void invoker_free(Invoker *invoker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Invoker, invoker_free)

/* Ours, with the user's HOME, USER, LOGNAME and SHELL and without SUDO_*. The invoker owns it. */
char **invoker_environment(const Invoker *invoker);

/* Becomes the user for good. Safe between fork() and exec(). False, with errno, on failure. */
bool invoker_become(const Invoker *invoker);
