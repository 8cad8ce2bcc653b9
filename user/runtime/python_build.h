/*
 * What has to be known of one build of CPython to walk its frames. All of it comes from the file.
 */
#pragma once

#include "binary/elf_file.h"
#include "python_shared.h"

struct python_build {
	struct python_layout layout;
	uint64_t runtime_from_loop; /* how far _PyRuntime is from the start of the loop */
	/* The file offsets of the interpreter loop, and of the part that was split off as cold. */
	struct {
		uint64_t start, end;
	} loop[2];
};

/* Whether a file is called what an interpreter or its library usually is. */
bool python_is_named(const char *path);

/* For most files, a quick look at the section names. */
bool python_is_interpreter(const ElfFile *file, const char *path);

/* Fails with the reason if the version or the kind of build is not one that we know. */
bool python_build_read(ElfFile *file, struct python_build *build, GError **error);

bool python_build_is_in_loop(const struct python_build *build, uint64_t offset);
