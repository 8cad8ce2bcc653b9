/*
 * busy_program NAME...: for each name in turn, takes that name, loads a BPF program of that name,
 * keeps the kernel running it for a while, and unloads it. The programs are otherwise the same.
 */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int load(const char *name)
{
	const struct bpf_insn count_down[] = {
		{ BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = 1000 },
		{ BPF_ALU64 | BPF_SUB | BPF_K, .dst_reg = BPF_REG_0, .imm = 1 },
		{ BPF_JMP | BPF_JNE | BPF_K, .dst_reg = BPF_REG_0, .off = -2 },
		{ BPF_JMP | BPF_EXIT },
	};
	static union bpf_attr request = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER };

	request.insns = (uintptr_t)count_down;
	request.insn_cnt = sizeof(count_down) / sizeof(*count_down);
	request.license = (uintptr_t)"MIT";
	(void)snprintf(request.prog_name, sizeof(request.prog_name), "%s", name);
	return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));
}

static int run(int program)
{
	static union bpf_attr request;
	static char packet[64];
	clock_t end = clock() + CLOCKS_PER_SEC / 10;

	request.test.prog_fd = program;
	request.test.data_in = (uintptr_t)packet;
	request.test.data_size_in = sizeof(packet);
	request.test.repeat = 1000;
	while (clock() < end) {
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &request, sizeof(request)) != 0)
			return -1;
	}
	return close(program);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		/* The last one's addresses are free after a grace period. */
		usleep(100000);
		if (prctl(PR_SET_NAME, argv[i]) != 0 || run(load(argv[i])) != 0) {
			perror("bpf");
			return 1;
		}
	}
	return 0;
}
