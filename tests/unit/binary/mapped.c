#include "mapped.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

struct mapped_file mapped_now(const char *path)
{
	struct stat status = {};

	stat(path, &status);
	return (struct mapped_file){ .pid = getpid(),
		                     .path = path,
		                     .device = status.st_dev,
		                     .inode = status.st_ino,
		                     .time = clock_now() };
}

Image *open_image(ImageSet *set, const char *path)
{
	g_autofree char *absolute = g_canonicalize_filename(path, nullptr);
	struct mapped_file mapping = mapped_now(absolute);
	Image *image = image_set_intern(set, &mapping);

	if (!image_open(image, mapping.pid, 0, 0))
		g_error("cannot open %s as an ELF file", path);
	return image;
}
