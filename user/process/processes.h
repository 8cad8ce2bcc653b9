/*
 * Processes and their mappings over time. The caller tells it of changes and asks about samples in
 * the order that they happened, so it holds only the present; a Layout keeps a moment for later.
 * It knows when it may have missed something, and then answers only with proof, or not at all.
 */
#pragma once

#include "binary/layout.h"
#include "process/procfs.h"
#include "records.h"

typedef struct Processes Processes;
typedef struct Process Process;

struct address_range {
	uint64_t start, end;
};

struct processes_setup {
	bool follow_all; /* otherwise only those that were added, and their descendants */
	bool with_data;  /* also keep data mappings */
	/* Whether the generation is current at the time of the call. */
	bool (*is_unchanged)(const struct space_stamp *stamp, void *data);
	/* Returns the current space_stamp.unobserved_section of a thread, or SECTION_UNKNOWN. */
	uint32_t (*read_unobserved_section)(pid_t tid, void *data);
	/* A record has shown that the generation is over. */
	void (*has_changed)(const struct space_stamp *stamp, void *data);
	/* Optional: the process has a new code mapping. */
	void (*was_mapped)(Process *process, const struct mapped_file *file);
	/* Optional: likewise, for one that is of a file. */
	void (*has_image)(Process *process, const struct mapping *mapping, void *data);
	/* The program that `attached` was set for has exited, or has run exec, by this time. */
	void (*has_ended)(void *attached, uint64_t time);
	void *data;
};

Processes *processes_new(const struct processes_setup *setup);
void processes_free(Processes *processes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Processes, processes_free)

/* Reads a running process from /proc. With `open_files`, they outlast its deleting them. */
void processes_read(Processes *processes, pid_t pid, bool open_files);
void processes_read_all(Processes *processes);

/* Follows a process that is about to run exec. */
void processes_expect(Processes *processes, pid_t pid);

/* Changes. */
void processes_map(Processes *processes, const struct announced_mapping *mapping);
void processes_remove_code(Processes *processes, pid_t pid, uint64_t time,
                           struct address_range range);
void processes_fork(Processes *processes, pid_t parent_pid, pid_t pid, uint64_t time);
void processes_exec(Processes *processes, pid_t pid, uint64_t time);
void processes_exit_thread(Processes *processes, pid_t pid, uint64_t time);
/* The process has changed its mappings in a way that no record tells. */
void processes_distrust(Processes *processes, pid_t pid, uint64_t time);
/* Changes may be missing from now until that time. */
void processes_lose_track(Processes *processes, uint64_t until);
/* The kernel has skipped watch_mappings, for an unknown process, no later than `time`. */
void processes_note_hook_skip(Processes *processes, uint64_t time);

/* Forgets the processes that were already gone at the last call, and their files. */
void processes_retire(Processes *processes);

/* A sampled process, which it follows from now on. Valid until the next change. */
Process *processes_get(Processes *processes, pid_t pid);

/* The code mappings at a sample, which the process owns; null if there is no being sure of them. */
Layout *processes_layout(Processes *processes, Process *process, uint64_t time,
                         const struct space_stamp *stamp);

/* The GRefString that names a data address's mapping at a sample, or null likewise. */
char *processes_region(Processes *processes, Process *process, uint64_t time, uint64_t address);

pid_t process_pid(const Process *process);

/* An ID under which /proc shows the process's memory. */
pid_t process_live_id(const Process *process);

/*
 * After processes_layout(): a range, usually empty, that spans the code which changed without BPF
 * ending the sample's generation. BPF may have unwound frames in it with another file's rules.
 */
struct address_range process_get_changed_range(const Process *process);

/* The process's storage for stack_use_shared_layout(). */
Layout **process_get_jit_layout(Process *process);

/* A place for the caller's own state, which is null again after an exec. */
void **process_attached(Process *process);
