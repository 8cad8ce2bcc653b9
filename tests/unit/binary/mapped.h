/* Mappings of files, as the kernel would report them. */
#pragma once

#include "binary/image.h"

/* Our own process maps the file now. The path is not copied. */
struct mapped_file mapped_now(const char *path);

/* An open image of a file. Aborts if it cannot be opened. */
Image *open_image(ImageSet *set, const char *path);
