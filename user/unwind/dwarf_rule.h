/* One row of DWARF call frame information as a rule. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind.h"

/* RULE_UNSUPPORTED if the row says something that no rule can. */
struct rule dwarf_rule(Dwarf_Frame *frame);
