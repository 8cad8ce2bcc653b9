#include "process/processes.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "process/mapping_table.h"

/* The write section in which fork copies the mappings of the parent. */
#define FORK_SECTION 1

struct Process {
	pid_t pid, live_id;
	struct mapping_table code, data;
	Layout *jit_layout;

	/* The latest generation that was sampled, and its layout until a record changes the code.
	 */
	struct space_stamp stamp;
	Layout *stamp_layout;
	uint64_t stamp_time;
	struct address_range changed_range; /* spans what records have changed since `stamp` */

	/*
	 * No mremap of code went unreported before `verified_time`, nor afterwards for as long as
	 * space_stamp.unobserved_section equals `verified_section`.
	 */
	uint64_t verified_time;
	uint32_t verified_section;

	uint64_t whole_since; /* from then on, every change has reached us unless some were lost */
	/* The last reading of /proc, which tells nothing sure of samples before its end. */
	uint64_t read_start, read_end, read_first_stack;

	uint64_t last_exit; /* of any thread; 0 if none has exited since we last looked */
	bool is_gone;
	void *attached;
};

struct Processes {
	struct processes_setup setup;
	GHashTable *by_pid;
	ImageSet *images;
	uint64_t blind_until;
	uint64_t last_skip_time; /* no earlier than the last skip of watch_mappings; 0 if none */
};

Processes *processes_new(const struct processes_setup *setup)
{
	Processes *processes = g_new0(Processes, 1);

	processes->setup = *setup;
	processes->by_pid = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
	processes->images = image_set_new();
	/* Whatever happened before the records began is a loss too. */
	processes->blind_until = 1;
	return processes;
}

static void forget_mappings(Process *process)
{
	mapping_table_clear(&process->code);
	mapping_table_clear(&process->data);
}

static void end_program(Processes *processes, Process *process, uint64_t time)
{
	forget_mappings(process);
	layout_unref(process->stamp_layout);
	layout_unref(process->jit_layout);
	if (process->attached)
		processes->setup.has_ended(process->attached, time);
	*process = (Process){ .pid = process->pid, .live_id = process->pid };
}

static void end_each(void *pid, void *process, void *processes)
{
	end_program(processes, process, UINT64_MAX);
}

void processes_free(Processes *processes)
{
	g_hash_table_foreach(processes->by_pid, end_each, processes);
	g_hash_table_unref(processes->by_pid);
	image_set_free(processes->images);
	g_free(processes);
}

static Process *find(const Processes *processes, pid_t pid)
{
	return g_hash_table_lookup(processes->by_pid, GINT_TO_POINTER(pid));
}

Process *processes_get(Processes *processes, pid_t pid)
{
	Process *process = find(processes, pid);

	if (!process) {
		process = g_new(Process, 1);
		/* Its exit may have gone by unheeded. */
		*process = (Process){ .pid = pid, .live_id = pid, .last_exit = clock_now() };
		g_hash_table_insert(processes->by_pid, GINT_TO_POINTER(pid), process);
	}
	return process;
}

static bool is_shared_memory(const char *path)
{
	return g_str_has_prefix(path, "/dev/zero") || g_str_has_prefix(path, "/SYSV") ||
	       g_str_has_prefix(path, "/memfd:") || g_str_has_prefix(path, "/dev/shm/") ||
	       g_str_has_prefix(path, "[anon_shmem:");
}

static bool is_anonymous(const char *path)
{
	return !*path || g_str_has_prefix(path, "//anon") || g_str_has_prefix(path, "[anon:") ||
	       g_str_has_prefix(path, "/anon_hugepage");
}

static char *name_region(const struct announced_mapping *announced)
{
	const char *path = announced->file.path;

	if (is_anonymous(path) || is_shared_memory(path))
		path = announced->is_shared || g_str_has_prefix(path, "/SYSV") ? "[shm]" : "[anon]";
	return g_ref_string_new_intern(path);
}

static Image *find_image(Processes *processes, const struct mapped_file *file)
{
	g_autoptr(Image) image = nullptr;

	if (is_anonymous(file->path) || (file->path[0] == '[' && strcmp(file->path, "[vdso]") != 0))
		return nullptr;
	image = image_set_intern(processes->images, file);
	/* A JIT maps shared memory twice, to write and to run; a loader puts an ELF file there. */
	if (is_shared_memory(file->path) && !image_open(image, file->pid, file->start, file->end))
		return nullptr;
	return g_steal_pointer(&image);
}

/* Returns whether it changed the code. */
static bool add_mapping(Processes *processes, Process *process,
                        const struct announced_mapping *announced)
{
	struct mapping mapping = { announced->file.start, announced->file.end, announced->offset };
	bool changed;

	if (processes->setup.with_data) {
		mapping.region = name_region(announced);
		mapping_table_add(&process->data, &mapping, announced->file.time);
		mapping_clear(&mapping);
	}
	/*
	 * Nothing runs in [vsyscall], which is emulated, and [uprobes] is no part of the program.
	 */
	if (!announced->is_code || is_kernel_address(mapping.start) ||
	    g_str_has_prefix(announced->file.path, "[uprobes"))
		return false;
	mapping.image = find_image(processes, &announced->file);
	changed = mapping_table_add(&process->code, &mapping, announced->file.time);
	if (changed && mapping.image && processes->setup.has_image)
		processes->setup.has_image(process, &mapping, processes->setup.data);
	mapping_clear(&mapping);
	return changed;
}

struct reading {
	Processes *processes;
	Process *process;
};

static void take_mapping(const struct announced_mapping *mapping, void *data)
{
	const struct reading *reading = data;

	add_mapping(reading->processes, reading->process, mapping);
	if (mapping->is_code && reading->processes->setup.was_mapped)
		reading->processes->setup.was_mapped(reading->process, &mapping->file);
}

static uint32_t read_unobserved_section(const Processes *processes, const Process *process)
{
	return processes->setup.read_unobserved_section(process->live_id, processes->setup.data);
}

static void read_process(Processes *processes, Process *process)
{
	struct reading reading = { processes, process };
	struct task_status status = {};
	pid_t live_id;

	forget_mappings(process);
	process->read_start = process->whole_since = process->verified_time = clock_now();
	process->verified_section =
		processes->last_skip_time ? read_unobserved_section(processes, process) : 0;
	live_id = procfs_read_mappings(process->pid, take_mapping, &reading);
	if (live_id) {
		process->live_id = live_id;
		/* If its first thread lives, the record of that one's exit is still to come. */
		if (live_id == process->pid)
			process->last_exit = 0;
		procfs_read_status(live_id, &status);
	}
	process->read_first_stack = status.first_stack;
	process->read_end = clock_now();
}

static bool open_mapped_file(const struct mapping *mapping, void *process)
{
	if (mapping->image)
		image_open_if_local(mapping->image, ((Process *)process)->live_id, mapping->start,
		                    mapping->end);
	return true;
}

void processes_read(Processes *processes, pid_t pid, bool open_files)
{
	Process *process = processes_get(processes, pid);

	read_process(processes, process);
	if (open_files)
		layout_visit_range(process->code.layout, 0, UINT64_MAX, open_mapped_file, process);
}

void processes_read_all(Processes *processes)
{
	g_autoptr(GArray) pids = procfs_list_ids("/proc");

	for (guint i = 0; i < pids->len; i++)
		processes_read(processes, g_array_index(pids, pid_t, i), false);
}

void processes_expect(Processes *processes, pid_t pid)
{
	processes_get(processes, pid);
}

/*
 * The process that a change applies to. Null also if a reading of /proc already shows the change.
 */
static Process *find_for_change(Processes *processes, pid_t pid, uint64_t time, bool may_add)
{
	Process *process = may_add && pid ? processes_get(processes, pid) : find(processes, pid);

	return process && time >= process->read_start ? process : nullptr;
}

/* Ends the sampled generation, in case BPF has not, after a change to [start, end) at `time`. */
static void invalidate_generation(Processes *processes, Process *process, uint64_t time,
                                  struct address_range range)
{
	struct address_range *changed = &process->changed_range;

	if (!process->stamp.generation || time <= process->stamp_time)
		return;
	if (changed->end)
		range = (struct address_range){ MIN(changed->start, range.start),
			                        MAX(changed->end, range.end) };
	*changed = range;
	g_clear_pointer(&process->stamp_layout, layout_unref);
	processes->setup.has_changed(&process->stamp, processes->setup.data);
}

void processes_map(Processes *processes, const struct announced_mapping *mapping)
{
	const struct mapped_file *file = &mapping->file;
	Process *process = find_for_change(processes, file->pid, file->time, false);

	if (!process)
		return;
	if (add_mapping(processes, process, mapping)) {
		if (processes->setup.was_mapped)
			processes->setup.was_mapped(process, file);
		invalidate_generation(processes, process, file->time,
		                      (struct address_range){ file->start, file->end });
	}
	mapping_table_prune_if_due(&process->code, process->pid, true);
	mapping_table_prune_if_due(&process->data, process->pid, false);
}

void processes_remove_code(Processes *processes, pid_t pid, uint64_t time,
                           struct address_range range)
{
	Process *process = find_for_change(processes, pid, time, false);

	if (process)
		mapping_table_remove(&process->code, range.start, range.end);
}

static bool was_hook_skipped(const Processes *processes, const Process *process)
{
	return processes->last_skip_time > process->verified_time;
}

/* Returns true if a skipped watch_mappings may have hidden an mremap of the process's code. */
static bool may_have_missed_move(const Processes *processes, const Process *process,
                                 uint32_t unobserved_section)
{
	return was_hook_skipped(processes, process) && unobserved_section > FORK_SECTION &&
	       unobserved_section != process->verified_section;
}

/* Returns false if the mappings of `parent` may lack an mremap. Reads /proc for its next fork. */
static bool verify_parent(Processes *processes, Process *parent)
{
	if (!was_hook_skipped(processes, parent))
		return true;

	uint32_t section = read_unobserved_section(processes, parent);

	if (section == SECTION_UNKNOWN)
		return false;
	if (!may_have_missed_move(processes, parent, section))
		return true;
	read_process(processes, parent);
	return false;
}

void processes_fork(Processes *processes, pid_t parent_pid, pid_t pid, uint64_t time)
{
	Process *parent = find(processes, parent_pid);
	Process *child =
		find_for_change(processes, pid, time, parent || processes->setup.follow_all);

	if (!child || child == parent)
		return;
	end_program(processes, child, time);
	if (!parent || time < parent->read_end || !verify_parent(processes, parent))
		return;
	child->code = mapping_table_fork(&parent->code);
	child->data = mapping_table_fork(&parent->data);
	child->whole_since = parent->whole_since;
	child->verified_time = time;
}

void processes_exec(Processes *processes, pid_t pid, uint64_t time)
{
	Process *process = find_for_change(processes, pid, time, processes->setup.follow_all);

	if (!process)
		return;
	end_program(processes, process, time);
	process->whole_since = process->verified_time = time;
}

void processes_exit_thread(Processes *processes, pid_t pid, uint64_t time)
{
	Process *process = find(processes, pid);

	if (process)
		process->last_exit = time;
}

void processes_distrust(Processes *processes, pid_t pid, uint64_t time)
{
	Process *process = find_for_change(processes, pid, time, false);

	if (process)
		process->whole_since = 0;
}

static void suspect_exit(void *pid, void *process, void *time)
{
	((Process *)process)->last_exit = *(const uint64_t *)time;
}

void processes_lose_track(Processes *processes, uint64_t until)
{
	processes->blind_until = MAX(processes->blind_until, until);
	g_hash_table_foreach(processes->by_pid, suspect_exit, &until);
}

void processes_note_hook_skip(Processes *processes, uint64_t time)
{
	processes->last_skip_time = time;
}

/* A process is kept for one more round, as its last samples may still be in the ring. */
static gboolean retire_if_gone(void *pid, void *value, void *processes)
{
	Process *process = value;

	if (process->is_gone) {
		end_program(processes, process, process->last_exit);
		return true;
	}
	if (!process->last_exit)
		return false;

	struct task_status status;

	process->is_gone = kill(process->pid, 0) != 0 && errno == ESRCH;
	/* No record says when a process that has exited is reaped, so keep looking at it. */
	if (!process->is_gone && procfs_read_status(process->pid, &status) && !status.has_exited &&
	    clock_now() - process->last_exit > NS_PER_SECOND)
		process->last_exit = 0;
	return false;
}

void processes_retire(Processes *processes)
{
	g_hash_table_foreach_remove(processes->by_pid, retire_if_gone, processes);
	image_set_retire(processes->images);
}

/* Whether the mappings are those of this time. Reads /proc if changes have been missed. */
static bool catch_up(Processes *processes, Process *process, uint64_t time)
{
	if (process->whole_since < processes->blind_until)
		read_process(processes, process);
	return time >= process->read_end;
}

/* Returns true if the last reading of /proc, which followed the sample, shows the same code. */
static bool is_reading_valid_for(const Processes *processes, const Process *process,
                                 const struct space_stamp *stamp)
{
	return process->read_first_stack == stamp->first_stack &&
	       processes->setup.is_unchanged(stamp, processes->setup.data) &&
	       (!stamp->unobserved_section ||
	        stamp->unobserved_section == read_unobserved_section(processes, process));
}

static void verify_sampled_process(const Processes *processes, Process *process, uint64_t time,
                                   const struct space_stamp *stamp)
{
	if (time < process->verified_time)
		return;
	if (may_have_missed_move(processes, process, stamp->unobserved_section)) {
		process->whole_since = 0;
	} else {
		process->verified_time = time;
		process->verified_section = stamp->unobserved_section;
	}
}

Layout *processes_layout(Processes *processes, Process *process, uint64_t time,
                         const struct space_stamp *stamp)
{
	verify_sampled_process(processes, process, time, stamp);
	if (process->stamp_layout && stamp->generation == process->stamp.generation)
		return process->stamp_layout;
	if (!catch_up(processes, process, time) && !is_reading_valid_for(processes, process, stamp))
		return nullptr;
	/* Of the parts of a generation, only these two cannot return to an earlier value. */
	if (stamp->changes != process->stamp.changes ||
	    stamp->unobserved_section != process->stamp.unobserved_section)
		process->changed_range = (struct address_range){};
	layout_unref(process->stamp_layout);
	process->stamp_layout = layout_ref(process->code.layout);
	process->stamp = *stamp;
	process->stamp_time = time;
	return process->stamp_layout;
}

char *processes_region(Processes *processes, Process *process, uint64_t time, uint64_t address)
{
	const struct mapping *mapping = catch_up(processes, process, time)
	                                        ? layout_find(process->data.layout, address)
	                                        : nullptr;

	return mapping ? mapping->region : nullptr;
}

pid_t process_pid(const Process *process)
{
	return process->pid;
}

pid_t process_live_id(const Process *process)
{
	return process->live_id;
}

struct address_range process_get_changed_range(const Process *process)
{
	return process->changed_range;
}

Layout **process_get_jit_layout(Process *process)
{
	return &process->jit_layout;
}

void **process_attached(Process *process)
{
	return &process->attached;
}
