/*
 * Stands in for another tracer: sets the kernel's uretprobes in its own process, then executes
 * COMMAND. Usage: kernel_uretprobe FILE HEX_OFFSET[,HEX_OFFSET...] COMMAND [ARG...]
 */
#include <err.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CONFIG_RETPROBE 1

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
		                        .config = CONFIG_RETPROBE,
		                        .uprobe_path = (uintptr_t)argv[1] };
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "re");

	if (!type || fscanf(type, "%u", &attr.type) != 1)
		err(1, "cannot read the type of the uprobe PMU");
	(void)fclose(type);
	for (char *rest = argv[2], *offset; (offset = strsep(&rest, ","));) {
		attr.probe_offset = strtoull(offset, NULL, 16);
		if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0)
			err(1, "cannot set a uretprobe at offset %s", offset);
	}
	execv(argv[3], argv + 3);
	err(1, "cannot execute %s", argv[3]);
}
