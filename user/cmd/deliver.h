/* The last step of the commands that end with one finished profile. */
#pragma once

#include "format/output.h"

/* Writes it to all the outputs, and says which files those were. */
bool deliver(Output *output, Profile *profile, GError **error);
