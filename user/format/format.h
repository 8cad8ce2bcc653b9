/* The table of output formats. */
#pragma once

#include <stdio.h>

#include "format/view.h"

struct format {
	const char *name;
	const char *endings[3];
	void (*write)(const View *view, FILE *out);
	/* The labels that it uses besides those of --by. */
	const char *labels[5];
	bool keeps_intervals;
	bool holds_sources;
	bool is_binary;
	bool compares;
};

/* The summary, cut to fit a screen. */
extern const struct format format_brief;

/* The format called `name` or, if that is null, the one that the end of `path` stands for. */
const struct format *format_choose(const char *name, const char *path, GError **error);
