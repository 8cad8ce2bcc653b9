/* The one line that heads a series in every format for people. The caller frees each result. */
#pragma once

#include "format/view.h"

/* "cpu-clock: 2,994 samples (3.00 s), recorded over 3.01 s" */
char *caption_of_series(const View *view, struct series series);

/* "12 of 3,006 samples lost (0.4%)"; null if none was. */
char *caption_of_losses(const View *view, uint32_t event);
