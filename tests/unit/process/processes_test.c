#include "unit.h"

#include <unistd.h>

#include "base/clock.h"
#include "process/processes.h"

/* Above any limit on PIDs, so /proc never has them. */
#define PARENT 5000001
#define CHILD 5000002
#define ADDRESS 0x10000

struct world {
	Processes *processes;
	bool is_unchanged;
	int generations_ended;
	uint64_t generation;
	uint32_t sampled_section, current_section; /* the last unobserved ones */
};

static bool is_unchanged(const struct space_stamp *stamp, void *world)
{
	return ((struct world *)world)->is_unchanged;
}

static uint32_t read_unobserved_section(pid_t tid, void *world)
{
	return ((struct world *)world)->current_section;
}

static void has_changed(const struct space_stamp *stamp, void *world)
{
	((struct world *)world)->generations_ended++;
}

static int set_up(void **state)
{
	struct world *world = g_new0(struct world, 1);

	world->processes = processes_new(
		&(struct processes_setup){ .follow_all = true,
	                                   .is_unchanged = is_unchanged,
	                                   .read_unobserved_section = read_unobserved_section,
	                                   .has_changed = has_changed,
	                                   .data = world });
	*state = world;
	return 0;
}

static int tear_down(void **state)
{
	processes_free(((struct world *)*state)->processes);
	g_free(*state);
	return 0;
}

static void map(struct world *world, pid_t pid, const char *path, uint64_t time)
{
	struct announced_mapping mapping = {
		{ pid, ADDRESS, ADDRESS + 4096, path, .inode = g_str_hash(path), .time = time },
		.is_code = true,
	};

	processes_map(world->processes, &mapping);
}

/* The file at an address, for a sample of the world's generation. */
static const char *file_at(struct world *world, pid_t pid, uint64_t address, uint64_t time)
{
	struct space_stamp stamp = { .generation = world->generation,
		                     .unobserved_section = world->sampled_section };
	struct task_status status = {};
	const struct mapping *mapping;

	procfs_read_status(pid, &status);
	stamp.first_stack = status.first_stack;
	mapping = layout_find(processes_layout(world->processes,
	                                       processes_get(world->processes, pid), time, &stamp),
	                      address);
	return mapping ? image_path(mapping->image) : "";
}

static const char *file_anew(struct world *world, pid_t pid, uint64_t time)
{
	world->generation++;
	return file_at(world, pid, ADDRESS, time);
}

static void a_child_inherits_until_it_runs_exec(void **state)
{
	struct world *world = *state;

	processes_exec(world->processes, PARENT, 10);
	map(world, PARENT, "/a", 11);
	processes_fork(world->processes, PARENT, CHILD, 12);
	map(world, PARENT, "/b", 13);
	assert_string_equal(file_anew(world, CHILD, 14), "/a");
	assert_string_equal(file_anew(world, PARENT, 14), "/b");
	processes_exec(world->processes, CHILD, 15);
	assert_string_equal(file_anew(world, CHILD, 16), "");
}

static void a_record_ends_the_generation_that_it_outdates(void **state)
{
	struct world *world = *state;

	processes_exec(world->processes, PARENT, 10);
	map(world, PARENT, "/a", 11);
	assert_string_equal(file_anew(world, PARENT, 12), "/a");
	map(world, PARENT, "/a", 13);
	assert_int_equal(world->generations_ended, 0);
	map(world, PARENT, "/b", 14);
	assert_int_equal(world->generations_ended, 1);
}

static void after_a_loss_only_a_known_generation_keeps_its_names(void **state)
{
	struct world *world = *state;

	processes_exec(world->processes, PARENT, 10);
	map(world, PARENT, "/a", 11);
	assert_string_equal(file_anew(world, PARENT, 12), "/a");
	processes_lose_track(world->processes, 20);
	assert_string_equal(file_at(world, PARENT, ADDRESS, 15), "/a");
	assert_string_equal(file_anew(world, PARENT, 16), "");
}

static void a_later_reading_of_proc_needs_proof(void **state)
{
	struct world *world = *state;
	uint64_t before = clock_now(), here = (uintptr_t)set_up;
	g_autofree char *self = g_file_read_link("/proc/self/exe", nullptr);

	world->generation = 1;
	assert_string_equal(file_at(world, getpid(), here, before), "");
	world->is_unchanged = true;
	assert_string_equal(file_at(world, getpid(), here, before), self);
	world->is_unchanged = false;
	world->generation++;
	assert_string_equal(file_at(world, getpid(), here, clock_now()), self);
}

static void only_a_skip_with_an_unobserved_section_loses_names(void **state)
{
	struct world *world = *state;

	processes_exec(world->processes, PARENT, 10);
	map(world, PARENT, "/a", 11);
	world->sampled_section = 5;
	assert_string_equal(file_anew(world, PARENT, 12), "/a");
	processes_note_hook_skip(world->processes, 13);
	assert_string_equal(file_anew(world, PARENT, 14), "/a");
	world->sampled_section = 6;
	assert_string_equal(file_anew(world, PARENT, 15), "/a");
	processes_note_hook_skip(world->processes, 16);
	world->sampled_section = 7;
	assert_string_equal(file_anew(world, PARENT, 17), "");
}

static void a_child_does_not_inherit_mappings_that_may_lack_a_move(void **state)
{
	struct world *world = *state;

	processes_exec(world->processes, PARENT, 10);
	map(world, PARENT, "/a", 11);
	world->sampled_section = world->current_section = 5;
	assert_string_equal(file_anew(world, PARENT, 12), "/a");
	processes_note_hook_skip(world->processes, 30);
	world->sampled_section = 1;
	processes_fork(world->processes, PARENT, CHILD, 13);
	assert_string_equal(file_anew(world, CHILD, 14), "/a");
	world->current_section = 6;
	processes_fork(world->processes, PARENT, CHILD, 15);
	assert_string_equal(file_anew(world, CHILD, 16), "");
}

static void a_later_reading_of_proc_needs_the_same_section(void **state)
{
	struct world *world = *state;
	uint64_t sample_time = clock_now(), address = (uintptr_t)set_up;

	*world = (struct world){ world->processes, .is_unchanged = true, .generation = 1,
		                 .sampled_section = 5, .current_section = 6 };
	assert_string_equal(file_at(world, getpid(), address, sample_time), "");
	world->current_section = 5;
	assert_string_not_equal(file_at(world, getpid(), address, sample_time), "");
}

static void the_dead_are_kept_for_one_round(void **state)
{
	struct world *world = *state;

	processes_read(world->processes, getpid(), false);
	processes_exec(world->processes, PARENT, 10);
	map(world, PARENT, "/a", 11);
	processes_exit_thread(world->processes, PARENT, 12);
	processes_exit_thread(world->processes, getpid(), 12);
	processes_retire(world->processes);
	assert_string_equal(file_anew(world, PARENT, 12), "/a");
	processes_retire(world->processes);
	assert_string_equal(file_anew(world, PARENT, 12), "");
	assert_string_not_equal(file_at(world, getpid(), (uintptr_t)set_up, clock_now()), "");
}

static void lines_of_maps_are_read_whole(void **state)
{
	char file[] = "7f00-7f80 r-xp 0001a000 103:02 4711      /my dir/a (deleted)\n";
	char anonymous[] = "1000-2000 rw-s 00000000 00:00 0 \n";
	char cut_short[] = "1000-2000 rw";
	struct announced_mapping mapping;

	assert_true(procfs_parse_mapping(file, &mapping));
	assert_string_equal(mapping.file.path, "/my dir/a (deleted)");
	assert_int_equal(mapping.file.end, 0x7f80);
	assert_int_equal(mapping.offset, 0x1a000);
	assert_int_equal(mapping.file.inode, 4711);
	assert_true(mapping.is_code && !mapping.is_shared);
	assert_true(procfs_parse_mapping(anonymous, &mapping));
	assert_true(!*mapping.file.path && !mapping.is_code && mapping.is_shared);
	assert_false(procfs_parse_mapping(cut_short, &mapping));
}

#define in_world(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_world(a_child_inherits_until_it_runs_exec),
		in_world(a_record_ends_the_generation_that_it_outdates),
		in_world(after_a_loss_only_a_known_generation_keeps_its_names),
		in_world(a_later_reading_of_proc_needs_proof),
		in_world(only_a_skip_with_an_unobserved_section_loses_names),
		in_world(a_child_does_not_inherit_mappings_that_may_lack_a_move),
		in_world(a_later_reading_of_proc_needs_the_same_section),
		in_world(the_dead_are_kept_for_one_round),
		cmocka_unit_test(lines_of_maps_are_read_whole),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
