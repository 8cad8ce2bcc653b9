/* Inspects and edits the instructions of a custom filter's program, before it is loaded. */
#pragma once

#include <bpf/libbpf.h>

/* Makes it return 1: a tracepoint program that returns 0 hides the hit from every other tool. */
void custom_code_force_result(struct bpf_program *program);

/* Adds a dead tail call, for the reason given at disable_private_stack() in bpf/hit.h. */
void custom_code_disable_private_stack(struct bpf_program *program);

/* Returns false only if the program discards its context argument before its first branch. */
bool custom_code_may_read_context(const struct bpf_program *program);
