/* The formats that a view can be written in. The caller checks the stream for errors. */
#pragma once

#include <stdio.h>

#include "format/view.h"

/* "comm;outermost;...;leaf VALUE", in byte order. */
void folded_write(const View *view, FILE *out);

/* gzip'ed pprof that reader.h turns back into the same profile and view. */
void pprof_write(const View *view, FILE *out);

/*
 * A flame graph for each series. It hangs from its root, so deep stacks do not hide the wide ones.
 */
void svg_write(const View *view, FILE *out);

/* One page that needs no network. */
void html_write(const View *view, FILE *out);

void speedscope_write(const View *view, FILE *out);

/* Every function, ranked. The brief form keeps the first few, and fits stdout's width. */
void summary_write(const View *view, FILE *out);
void summary_write_brief(const View *view, FILE *out);
