/*
 * Keeps an empty BPF program on a tracepoint, until a signal. The argument is the tracepoint's ID,
 * or its name for a raw program.
 */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long attach_by_id(int program, unsigned long id)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr), .config = id, .disabled = 1
	};
	int event = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);

	return ioctl(event, PERF_EVENT_IOC_SET_BPF, program);
}

static long attach_by_name(int program, const char *name)
{
	static union bpf_attr attr;

	attr.raw_tracepoint.name = (uintptr_t)name;
	attr.raw_tracepoint.prog_fd = program;
	return syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &attr, sizeof(attr));
}

int main(int argc, char **argv)
{
	const struct bpf_insn code[] = { { BPF_ALU64 | BPF_MOV, .imm = 1 },
		                         { BPF_JMP | BPF_EXIT } };
	unsigned long id = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	/* The kernel wants the whole union zeroed, which naming some of its fields does not do. */
	union bpf_attr load = {};

	load.prog_type = id ? BPF_PROG_TYPE_TRACEPOINT : BPF_PROG_TYPE_RAW_TRACEPOINT;
	load.insn_cnt = 2;
	load.insns = (uintptr_t)code;
	load.license = (uintptr_t)"GPL";

	int program = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));

	if ((id ? attach_by_id(program, id) : attach_by_name(program, argv[1])) < 0)
		return 1;
	(void)fputs("Attached\n", stderr);
	return pause();
}
