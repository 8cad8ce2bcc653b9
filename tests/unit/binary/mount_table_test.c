#include "unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/descriptor.h"
#include "binary/mount_table.h"

static bool is_local(const char *type, const char *options, const char *remote_mount_point)
{
	g_autofree char *line =
		g_strdup_printf("36 35 0:50 / /mnt rw shared:1 - %s none %s", type, options);
	g_autoptr(GPtrArray) remote_mount_points = g_ptr_array_new();
	struct mount_entry entry;

	if (remote_mount_point)
		g_ptr_array_add(remote_mount_points, (char *)remote_mount_point);
	assert_true(mount_entry_parse(line, &entry));
	assert_int_equal(entry.id, 36);
	assert_int_equal(entry.device, makedev(0, 50));
	assert_string_equal(entry.mount_point, "/mnt");
	return mount_entry_is_local(&entry, remote_mount_points);
}

static void only_known_types_are_local(void **state)
{
	assert_true(is_local("ext4", "rw", nullptr));
	assert_true(is_local("tmpfs", "rw", "/"));
	assert_false(is_local("fuse.ext4", "rw", nullptr));
	assert_false(is_local("fuseblk", "rw", nullptr));
	assert_false(is_local("nfs4", "rw", nullptr));
	assert_false(is_local("futurefs", "rw", nullptr));
}

static void an_overlay_is_as_local_as_its_layers(void **state)
{
	assert_true(is_local("overlay", "rw,lowerdir=/a:/fuse2/b,upperdir=/c", "/fuse"));
	assert_false(is_local("overlay", "rw,lowerdir=/a:/fuse/b,upperdir=/c", "/fuse"));
	assert_false(is_local("overlay", "rw,lowerdir+=/a,lowerdir+=/fuse", "/fuse"));
	assert_false(is_local("overlay", "rw,lowerdir=/a,upperdir=/c", "/"));
	assert_false(is_local("overlay", "rw,lowerdir=relative", "/fuse"));
	assert_true(is_local("overlay", "rw,lowerdir=relative", nullptr));
}

static void a_memfd_and_procfs_are_local(void **state)
{
	autoclose int memfd = memfd_create("test", MFD_CLOEXEC);
	autoclose int procfs = open("/proc", O_PATH | O_CLOEXEC);

	assert_true(mount_table_is_local(memfd, 0));
	assert_true(mount_table_is_local(procfs, getpid()));
	assert_false(mount_table_is_local(-1, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_known_types_are_local),
		cmocka_unit_test(an_overlay_is_as_local_as_its_layers),
		cmocka_unit_test(a_memfd_and_procfs_are_local),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
