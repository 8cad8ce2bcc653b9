/*
 * While `top` has the screen, the command and the log must keep off it. Their stdin is then empty,
 * and what they would print is held, and its end shown afterwards. Redirected streams are left
 * alone.
 */
#pragma once

#include <glib.h>

typedef struct TopConsole TopConsole;

TopConsole *top_console_divert(GError **error);
/* Gives the streams back, prints what was held, and frees the console. */
void top_console_restore(TopConsole *console);

/* When this is readable, call top_console_drain(), or the command will wait. */
int top_console_fd(const TopConsole *console);
void top_console_drain(TopConsole *console);
