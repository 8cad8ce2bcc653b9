/* The kernel side is one object. User space loads only the programs that a run needs. */
#include "counters.h"
#include "events.h"
#include "modules.h"
#include "probes.h"
#include "waits.h"

/* The helpers that read memory and stacks are open only to GPL-compatible programs. */
char hybtrace_licence[] SEC("license") = "Dual MIT/GPL";
