/* Draws a TopModel with ncurses, and obeys its keys. One thread at a time may use it. */
#pragma once

#include "cmd/top_model.h"

typedef struct TopScreen TopScreen;

/* Takes over the terminal, through copies of stdin and stdout. The model must outlive it. */
TopScreen *top_screen_open(TopModel *model, GError **error);
/* Leaves the terminal as it was. */
void top_screen_close(TopScreen *screen);

/* Restores echo and line editing without writing to the terminal. Any thread may call it. */
void top_screen_restore_modes(const TopScreen *screen);

/* Readable when keys are waiting. */
int top_screen_fd(const TopScreen *screen);

/* Obeys the keys that are waiting, and a change of size. False if the user wants to quit. */
bool top_screen_take_keys(TopScreen *screen);

void top_screen_draw(TopScreen *screen);
