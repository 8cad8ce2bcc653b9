/* What user space teaches the BPF walker of CPython's frames, and what the walker sends back. */
#pragma once

#include "records.h"

/* How much of each struct the walker reads. Every field that it needs must lie within. */
#define PYTHON_THREAD_BYTES 168
#define PYTHON_FRAME_BYTES 80
#define PYTHON_CODE_BYTES 144

#define PYTHON_TYPE_BASIC_SIZE 32 /* the offset of tp_basicsize */

/* Offsets of fields in one build's structs. */
struct python_layout {
	__u16 runtime_interpreters, interpreter_next, interpreter_threads;
	__u8 thread_next, thread_id, thread_frame, cframe_frame;
	__u8 frame_previous, frame_code, frame_instruction, frame_entry;
	__u8 code_file, code_name, code_lines, code_first_line, code_instructions;
	__u8 ascii_size, compact_size; /* of the headers that a string's characters follow */
	bool has_cframe;               /* thread_frame leads to the frame through a _PyCFrame */
	/* Each entry from C has a frame of its own and frame_entry is its owner, not a flag. */
	bool has_entry_frames;
	__u8 padding;
};

/*
 * Keyed by where exec left the stack pointer, which a forked child shares and ASLR makes all but
 * unique. A stale entry does no harm: the walker checks each object that it reaches.
 */
struct python_process {
	__u64 first_stack;
	__u64 runtime : 56; /* the address of _PyRuntime */
	__u64 layout : 8;
};

#define PYTHON_BUCKETS 2048
#define PYTHON_LAYOUTS 256

struct python_lessons {
	struct python_process processes[PYTHON_BUCKETS][2]; /* the newer first */
	struct python_layout layouts[PYTHON_LAYOUTS];
};

SHARED_INLINE __u64 python_bucket(__u64 first_stack)
{
	return hash_mix(0, first_stack) % PYTHON_BUCKETS;
}

#define PYTHON_TEXT_SIZE 512
#define PYTHON_LINES_SIZE 8192

/* A str or bytes object, as it lies in memory. Of a long one, only the end. */
struct python_text {
	__u32 start, size; /* of the content, in `bytes` */
	__u64 hash;
	__u64 width; /* of a character */
	__u8 bytes[128 + PYTHON_TEXT_SIZE + 8];
};

/* A RECORD_CODE. `detail` counts the bytes of `lines`, the start of the location table. */
struct python_code_record {
	struct record_header header;
	__u64 first_line;
	struct python_text name, file;
	__u8 lines[PYTHON_LINES_SIZE];
};

#define PYTHON_CACHED_THREADS 256

/* A lane's share. */
struct python_walk {
	struct python_layout layout;
	__u64 tid;
	__u64 code_type, type_size;       /* the type that was looked at last */
	__u64 interpreter, thread, frame; /* what to read next */
	__u64 code, code_id, file;        /* what was read last */
	bool is_remembered; /* `thread` is from `threads`, so its successor means nothing */
	bool has_failed;    /* the ring was full */
	__u64 object[32];
	struct python_text lines;
	__u64 threads[PYTHON_CACHED_THREADS]; /* where thread states were found, by thread */
	struct python_code_record record;
};
