/*
 * Lets a signal end the process while its last profile is being written. The first signal ends the
 * waits for other processes, but nothing interrupts a write to a stalled file system.
 */
#pragma once

#include "session/signals.h"

typedef struct ExitWatchdog ExitWatchdog;

/*
 * Starts a thread that prompts 2 s after interrupt_is_requested(), and exits the process at the
 * next termination signal. No other thread may read `signals` until exit_watchdog_stop().
 */
ExitWatchdog *exit_watchdog_start(const struct signals *signals);
void exit_watchdog_stop(ExitWatchdog *watchdog);
