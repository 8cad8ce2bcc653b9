#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *scratch, *previous;

void assert_error_at(const GError *error, const char *text, const char *file, int line)
{
	if (error && strstr(error->message, text))
		return;
	print_error("expected an error with \"%s\", got: %s\n", text,
	            error ? error->message : "none");
	_fail(file, line);
}

int enter_scratch_directory(void **state)
{
	previous = g_get_current_dir();
	scratch = g_dir_make_tmp("hybtrace-unit-XXXXXX", nullptr);
	return scratch ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	return remove(path);
}

int leave_scratch_directory(void **state)
{
	int result = chdir(previous) | nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);

	g_free(previous);
	g_free(scratch);
	return result;
}
