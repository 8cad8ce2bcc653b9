/* Turns the BPF walker's description of a CPython code object into names and lines. */
#pragma once

#include "python_shared.h"
#include "runtime/script.h"

/* Null for code that is CPython's own plumbing, which no traceback shows either. */
ScriptCode *python_code_read(const struct python_code_record *record);
