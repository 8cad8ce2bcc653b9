#include "unit.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/descriptor.h"

enum {
	STRANGER = 54321
};

static bool write_whole(const char *path, const void *data, size_t size, GError **error)
{
	g_autoptr(AtomicFile) file = atomic_file_open(path, error);

	if (!file)
		return false;
	fwrite(data, 1, size, atomic_file_stream(file));
	return atomic_file_commit(file, error);
}

static void assert_holds(const char *path, const char *expected)
{
	g_autofree char *contents = nullptr;

	assert_true(g_file_get_contents(path, &contents, nullptr, nullptr));
	assert_string_equal(contents, expected);
}

static void assert_refused(const char *path, const char *message)
{
	g_autoptr(GError) early = nullptr;
	g_autoptr(GError) late = nullptr;

	assert_false(atomic_file_check(path, &early));
	assert_error(early, message);
	assert_false(write_whole(path, "new", 3, &late));
	assert_error(late, message);
}

static int count_entries(void)
{
	g_autoptr(GDir) directory = g_dir_open(".", 0, nullptr);
	int count = 0;

	while (g_dir_read_name(directory))
		count++;
	return count;
}

static void need_root(void)
{
	if (geteuid() != 0) {
		print_message("only root can give a file away\n");
		skip();
	}
}

static void nothing_shows_before_the_commit(void **state)
{
	assert_true(atomic_file_check("out", nullptr));

	g_autoptr(AtomicFile) file = atomic_file_open("out", nullptr);

	(void)fputs("whole", atomic_file_stream(file));
	(void)fflush(atomic_file_stream(file));
	assert_int_equal(count_entries(), 0);
	assert_true(atomic_file_commit(file, nullptr));
	assert_holds("out", "whole");
}

static void a_replaced_file_stays_private(void **state)
{
	struct stat status;

	assert_true(write_whole("out", "old", 3, nullptr));
	assert_int_equal(chmod("out", 0600), 0);
	assert_true(write_whole("out", "new", 3, nullptr));
	assert_holds("out", "new");
	assert_int_equal(stat("out", &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
	assert_int_equal(count_entries(), 1);
}

static void a_failed_write_keeps_the_old_file(void **state)
{
	g_autoptr(GError) error = nullptr;
	struct rlimit limit;

	assert_true(write_whole("out", "old", 3, nullptr));
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, limit.rlim_max }), 0);

	bool written = write_whole("out", "too long", 8, &error);

	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
	assert_false(written);
	assert_error(error, "ulimit -f");
	assert_holds("out", "old");
	assert_int_equal(count_entries(), 1);
}

static void bad_paths_are_refused_with_a_remedy(void **state)
{
	assert_int_equal(symlink("loop", "loop"), 0);
	assert_refused("missing/out", "create the directory");
	assert_refused("missing/", "create the directory");
	assert_refused(".", "name a file in it");
	assert_refused("./", "name a file in it");
	assert_refused("loop", "symbolic links");
}

static void our_own_link_is_followed(void **state)
{
	assert_int_equal(mkdir("real", 0700), 0);
	assert_int_equal(symlink("real", "directory"), 0);
	assert_int_equal(symlink("directory/../real/out", "link"), 0);
	assert_true(write_whole("link", "new", 3, nullptr));
	assert_holds("real/out", "new");
}

static void a_planted_link_is_refused(void **state)
{
	need_root();
	assert_true(write_whole("precious", "old", 3, nullptr));
	assert_int_equal(symlink("precious", "link") | symlink(".", "directory"), 0);
	assert_int_equal(lchown("link", STRANGER, 0) | lchown("directory", STRANGER, 0), 0);
	assert_refused("link", "a link that user 54321 made");
	assert_refused("directory/precious", "a link that user 54321 made");
	assert_holds("precious", "old");

	assert_int_equal(chmod(".", 01777) | mkfifo("fifo", 0666) | chown("fifo", STRANGER, 0), 0);
	assert_refused("fifo", "belongs to user 54321");
}

static void the_file_belongs_to_the_caller_of_sudo(void **state)
{
	struct stat status;

	need_root();
	g_setenv("SUDO_UID", "54321", true);
	g_setenv("SUDO_GID", "12345", true);
	assert_true(write_whole("out", "new", 3, nullptr));
	g_unsetenv("SUDO_UID");
	assert_int_equal(stat("out", &status), 0);
	assert_int_equal(status.st_uid, 54321);
	assert_int_equal(status.st_gid, 12345);
}

static void a_fifo_is_written_in_place(void **state)
{
	char text[8] = "";

	assert_int_equal(mkfifo("fifo", 0600), 0);
	assert_true(atomic_file_check("fifo", nullptr));

	autoclose int reader = open("fifo", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	assert_true(write_whole("fifo", "new", 3, nullptr));
	assert_int_equal(read(reader, text, sizeof(text)), 3);
	assert_string_equal(text, "new");
}

static void a_descriptor_keeps_its_position(void **state)
{
	autoclose int fd = open("log", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	g_autofree char *path = g_strdup_printf("/dev/fd/%d", fd);

	assert_int_equal(write(fd, "one ", 4), 4);
	assert_true(write_whole(path, "two", 3, nullptr));
	assert_holds("log", "one two");
}

static void a_full_disk_and_a_closed_pipe_are_errors(void **state)
{
	g_autoptr(GError) full = nullptr;
	g_autoptr(GError) closed = nullptr;
	int ends[2];

	assert_false(write_whole("/dev/full", "new", 3, &full));
	assert_error(full, "free some space");
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	close(ends[0]);

	g_autofree char *path = g_strdup_printf("/dev/fd/%d", ends[1]);

	assert_false(write_whole(path, "new", 3, &closed));
	assert_error(closed, "its reader went away");
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_in_scratch_directory(nothing_shows_before_the_commit),
		unit_test_in_scratch_directory(a_replaced_file_stays_private),
		unit_test_in_scratch_directory(a_failed_write_keeps_the_old_file),
		unit_test_in_scratch_directory(bad_paths_are_refused_with_a_remedy),
		unit_test_in_scratch_directory(our_own_link_is_followed),
		unit_test_in_scratch_directory(a_planted_link_is_refused),
		unit_test_in_scratch_directory(the_file_belongs_to_the_caller_of_sudo),
		unit_test_in_scratch_directory(a_fifo_is_written_in_place),
		unit_test_in_scratch_directory(a_descriptor_keeps_its_position),
		cmocka_unit_test(a_full_disk_and_a_closed_pipe_are_errors),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
