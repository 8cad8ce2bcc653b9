#include "unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "mapped.h"

/* Two programs small enough to be copied, and one that is not. */
#define SMALL "/bin/true"
#define OTHER_SMALL "/bin/false"
#define LARGE "/bin/bash"
/* Longer than the tick that file times move by. */
#define TICK_US 20000

/* Writes over a file in place, as cp does, and returns its absolute path. */
static const char *copy(const char *from, const char *to)
{
	g_autofree char *bytes = nullptr;
	g_autofree char *absolute = g_canonicalize_filename(to, nullptr);
	autoclose int fd = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0700);
	size_t size;

	assert_true(g_file_get_contents(from, &bytes, &size, nullptr));
	assert_int_equal(write(fd, bytes, size), size);
	return g_intern_string(absolute);
}

static bool has_content_of(Image *image, const char *path)
{
	g_autoptr(ElfFile) expected = elf_file_adopt(open(path, O_RDONLY));
	g_autoptr(ElfFile) actual = image_new_file(image);

	return actual && image_is_intact(image) && elf_file_build_id(actual)->size &&
	       build_id_equal(elf_file_build_id(actual), elf_file_build_id(expected));
}

static Image *intern_now(ImageSet *set, const char *path)
{
	struct mapped_file mapping = mapped_now(path);

	return image_set_intern(set, &mapping);
}

static int count_descriptors(void)
{
	g_autoptr(GDir) directory = g_dir_open("/proc/self/fd", 0, nullptr);
	int count = 0;

	while (g_dir_read_name(directory))
		count++;
	return count;
}

static void one_file_is_one_image(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	int descriptors = count_descriptors();
	g_autoptr(Image) first = intern_now(set, SMALL);
	g_autoptr(Image) again = intern_now(set, SMALL);
	g_autoptr(Image) other = intern_now(set, OTHER_SMALL);

	assert_ptr_equal(first, again);
	assert_int_not_equal(image_id(first), image_id(other));
	assert_int_equal(count_descriptors(), descriptors);
}

static void a_new_generation_is_a_new_image(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	struct mapped_file mapping = mapped_now(SMALL);

	mapping.generation = 1;
	g_autoptr(Image) first = image_set_intern(set, &mapping);
	mapping.generation = 2;
	g_autoptr(Image) second = image_set_intern(set, &mapping);

	assert_ptr_not_equal(first, second);
}

static void a_rewrite_before_opening_leaves_the_old_image_closed(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	g_autoptr(Image) old = intern_now(set, copy(SMALL, "a"));

	g_usleep(TICK_US);
	g_autoptr(Image) new = intern_now(set, copy(OTHER_SMALL, "a"));

	assert_false(image_open(old, getpid(), 0, 0));
	assert_true(image_open(new, getpid(), 0, 0));
	assert_true(has_content_of(new, OTHER_SMALL));
}

static void a_small_file_outlasts_a_rewrite(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	g_autoptr(Image) old = open_image(set, copy(SMALL, "a"));

	g_usleep(TICK_US);
	g_autoptr(Image) new = open_image(set, copy(OTHER_SMALL, "a"));

	assert_true(has_content_of(old, SMALL));
	assert_true(has_content_of(new, OTHER_SMALL));
}

static void a_rewrite_that_restores_the_mtime_is_noticed(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	g_autoptr(Image) image = open_image(set, copy(LARGE, "a"));
	autoclose int fd = open("a", O_WRONLY);
	struct stat status;

	assert_int_equal(fstat(fd, &status), 0);
	g_usleep(TICK_US);
	assert_int_equal(rename("a", "b"), 0);
	assert_true(image_is_intact(image));
	assert_int_equal(pwrite(fd, "other", 5, 1000), 5);
	assert_int_equal(futimens(fd, (struct timespec[]){ status.st_atim, status.st_mtim }), 0);
	assert_false(image_is_intact(image));
}

static void a_shrinking_file_reads_as_zeros(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	g_autoptr(Image) image = open_image(set, copy(LARGE, "a"));
	const volatile char *far = elf_file_view(image_file(image), 500000, 1);
	uint64_t start, end;

	assert_int_equal(truncate("a", 0), 0);
	assert_int_equal(*far, 0);
	assert_false(elf_file_function_range(image_file(image), 0x40000, &start, &end));
	assert_false(image_is_intact(image));
}

static void a_deleted_file_is_reached_through_its_mapping(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	struct mapped_file mapping = mapped_now(copy(SMALL, "a"));
	autoclose int fd = open("a", O_RDONLY);
	void *start = mmap(nullptr, getpagesize(), PROT_READ, MAP_PRIVATE, fd, 0);

	g_usleep(TICK_US);
	assert_int_equal(rename(copy(OTHER_SMALL, "b"), "a"), 0);

	g_autoptr(Image) image = image_set_intern(set, &mapping);
	bool is_open =
		image_open(image, getpid(), (uintptr_t)start, (uintptr_t)start + getpagesize());

	munmap(start, getpagesize());
	/* Only root may follow map_files. */
	assert_int_equal(is_open, geteuid() == 0);
	assert_int_equal(has_content_of(image, SMALL), is_open);
}

static void a_fifo_or_other_file_at_the_path_is_refused(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	struct mapped_file mapping = mapped_now(copy(SMALL, "a"));
	g_autoptr(Image) image = image_set_intern(set, &mapping);

	assert_int_equal(rename(copy(OTHER_SMALL, "b"), "a"), 0);
	assert_false(image_open(image, getpid(), 0, 0));
	assert_int_equal(unlink("a") || mkfifo("a", 0600), 0);
	assert_false(image_open(image, getppid(), 0, 0));
}

static void a_build_id_stands_in_for_the_inode(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	g_autoptr(ElfFile) file = elf_file_adopt(open(SMALL, O_RDONLY));
	struct mapped_file mapping = { .path = SMALL, .build_id = *elf_file_build_id(file) };
	g_autoptr(Image) right = image_set_intern(set, &mapping);

	mapping.path = OTHER_SMALL;
	g_autoptr(Image) wrong = image_set_intern(set, &mapping);

	assert_true(image_open(right, getpid(), 0, 0));
	assert_false(image_open(wrong, getpid(), 0, 0));
}

static void only_a_64_bit_process_has_our_vdso(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	struct mapped_file mapping = { .path = "[vdso]", .start = UINT64_C(0x7fff00000000) };
	g_autoptr(Image) wide = image_set_intern(set, &mapping);

	mapping.start = 0xf7f00000;
	g_autoptr(Image) narrow = image_set_intern(set, &mapping);
	GElf_Shdr section;

	assert_true(image_open(wide, 1, 0, 0));
	assert_true(elf_file_find_section(image_file(wide), ".dynsym", &section));
	assert_false(image_open(narrow, 1, 0, 0));
}

static void retiring_closes_files_and_reuses_no_id(void **state)
{
	g_autoptr(ImageSet) set = image_set_new();
	g_autoptr(Image) kept = open_image(set, SMALL);
	int descriptors = count_descriptors();
	Image *image = open_image(set, LARGE);
	uint32_t id = image_id(image);

	image_unref(image);
	image_set_retire(set);
	assert_int_equal(count_descriptors(), descriptors);

	g_autoptr(Image) again = open_image(set, LARGE);
	g_autoptr(Image) same = open_image(set, SMALL);

	assert_true(image_id(again) > id);
	assert_ptr_equal(same, kept);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_file_is_one_image),
		cmocka_unit_test(a_new_generation_is_a_new_image),
		unit_test_in_scratch_directory(
			a_rewrite_before_opening_leaves_the_old_image_closed),
		unit_test_in_scratch_directory(a_small_file_outlasts_a_rewrite),
		unit_test_in_scratch_directory(a_rewrite_that_restores_the_mtime_is_noticed),
		unit_test_in_scratch_directory(a_shrinking_file_reads_as_zeros),
		unit_test_in_scratch_directory(a_deleted_file_is_reached_through_its_mapping),
		unit_test_in_scratch_directory(a_fifo_or_other_file_at_the_path_is_refused),
		cmocka_unit_test(a_build_id_stands_in_for_the_inode),
		cmocka_unit_test(only_a_64_bit_process_has_our_vdso),
		cmocka_unit_test(retiring_closes_files_and_reuses_no_id),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
