/* What a recording still needs once it is attached. docs/privileges.md gives the reasons. */
#pragma once

#include "session/plan.h"

/* Returns a mask of enum privilege, for privileges_drop(). */
unsigned retained_privileges_compute(const Plan *plan, bool has_command);
