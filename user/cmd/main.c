#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "cmd/commands.h"
#include "cmd/version.h"
#include "format/push.h"

/* The first is the default. */
static const struct command {
	const char *name;
	int (*run)(int argc, char **argv, GError **error);
	const char *summary;
} commands[] = {
	{ "record", command_record, "stacks, counted in the kernel (the default)" },
	{ "stat", command_stat, "counter totals and ratios" },
	{ "list", command_list, "the events that this host offers, with their fields" },
	{ "top", command_top, "live view in the terminal" },
	{ "report", command_report, "summarise, merge, narrow or convert saved profiles" },
	{ "diff", command_diff, "what grew and what shrank" },
	{ "check", command_check, "what this host permits, and how to get the rest" },
};

static void print_usage(FILE *stream)
{
	(void)fputs("Usage: hybtrace [COMMAND] [OPTIONS]\n\n"
	            "  hybtrace -o flame.html -- ./program    profile a program and all that it "
	            "starts\n"
	            "  hybtrace --filter pid=123              profile a running process\n"
	            "  hybtrace -a -d 10s                     profile the whole machine\n\n"
	            "Commands:\n",
	            stream);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		(void)fprintf(stream, "  %-8s%s\n", commands[i].name, commands[i].summary);
	(void)fputs("\n'hybtrace COMMAND --help' lists a command's options.\n", stream);
}

static int dispatch(int argc, char **argv, GError **error)
{
	if (argc < 2) {
		print_usage(stderr);
		return ERROR_USAGE;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (strcmp(argv[1], commands[i].name) == 0)
			return commands[i].run(argc - 1, argv + 1, error);
	}
	if (g_strv_contains((const char *[]){ "--help", "-h", "help", nullptr }, argv[1])) {
		print_usage(stdout);
		(void)putchar('\n');
		return commands->run(2, (char *[]){ argv[0], "--help", nullptr }, error);
	}
	if (g_strv_contains((const char *[]){ "--version", "-V", "version", nullptr }, argv[1])) {
		(void)puts("hybtrace " HYBTRACE_VERSION);
		return 0;
	}
	if (argv[1][0] == '-')
		return commands->run(argc, argv, error);
	return fail_usage(error,
	                  "'%s' is not a hybtrace command; to profile it, run 'hybtrace -- %s'",
	                  argv[1], argv[1]);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = nullptr;
	int status;

	push_remove_secret_from_environment();
	(void)setlocale(LC_CTYPE, "");
	status = dispatch(argc, argv, &error);
	if (!error)
		return status;
	log_error("%s", error->message);
	return error_exit_status(error);
}
