/* Whether the running kernel can do what hybtrace asks of it, and can do it safely. */
#pragma once

#include <glib.h>
#include <linux/version.h>

/* The upstream KERNEL_VERSION(), which a distribution's release name hides. 0 if unknown. */
unsigned support_kernel_version(void);

/* Whether reading user memory from BPF can deadlock this version, under hardened usercopy. */
bool support_version_deadlocks(unsigned version);

/* Fails on a kernel that our programs could lock up. */
bool support_check_safety(GError **error);

/* After a program was refused: what the kernel lacks, with the remedy. Null if nothing shows. */
const char *support_shortcoming(void);
