/*
 * stalling_fuse DIRECTORY OPERATION GLOB COMMAND...: mounts a FUSE view of the flat DIRECTORY on
 * /tmp in a new mount namespace, and runs COMMAND there. It reads, but never answers, hybtrace's
 * OPERATION on a file that matches GLOB, and prints "stalled PID". That wait cannot be killed.
 *
 * OPERATION is lookup, stat, open, read, close, none, or fault: a read past the first 256 KB that
 * goes through the page cache, as a page fault does. With "slow", hybtrace's open is only delayed.
 * Killing the server ends all waits.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/fuse.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_NODES 256
#define MAX_TRANSFER_SIZE (128 << 10)
#define SLOW_OPEN_DELAY_US 400000
#define FAULT_OFFSET (256 << 10)

struct node {
	char name[256];
	int fd;
};

static struct node nodes[MAX_NODES];
static uint64_t node_count = FUSE_ROOT_ID + 1;
static const char *stalled_operation, *stalled_glob;
static int device;

static void send_reply(const struct fuse_in_header *request, int error, const void *body,
                       size_t size)
{
	struct fuse_out_header header = { sizeof(header) + size, -error, request->unique };
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, size } };

	/* ENOENT means that the caller was interrupted. */
	if (writev(device, parts, 2) < 0 && errno != ENOENT)
		perror("reply");
}

static bool is_from_hybtrace(const struct fuse_in_header *request)
{
	char path[64], comm[16] = "";

	(void)snprintf(path, sizeof(path), "/proc/%u/comm", request->pid);

	int fd = open(path, O_RDONLY);
	bool has_comm = read(fd, comm, sizeof(comm) - 1) > 0;

	close(fd);
	return has_comm && strncmp(comm, "hybtrace", strlen("hybtrace")) == 0;
}

static const char *get_operation(const struct fuse_in_header *request)
{
	const struct fuse_read_in *read_request = (const void *)(request + 1);

	switch (request->opcode) {
	case FUSE_LOOKUP:
		return "lookup";
	case FUSE_GETATTR:
		return "stat";
	case FUSE_OPEN:
		return "open";
	case FUSE_READ:
		return read_request->offset >= FAULT_OFFSET ? "fault" : "read";
	case FUSE_FLUSH:
		return "close";
	default:
		return "";
	}
}

static bool should_stall(const struct fuse_in_header *request)
{
	const char *name = request->opcode == FUSE_LOOKUP ? (const char *)(request + 1)
	                                                  : nodes[request->nodeid].name;

	return strcmp(get_operation(request), stalled_operation) == 0 &&
	       fnmatch(stalled_glob, name, 0) == 0 && is_from_hybtrace(request);
}

static struct fuse_attr get_attributes(uint64_t node_id)
{
	struct stat status;

	fstat(nodes[node_id].fd, &status);
	return (struct fuse_attr){ .ino = node_id,
		                   .size = status.st_size,
		                   .mtime = status.st_mtim.tv_sec,
		                   .mtimensec = status.st_mtim.tv_nsec,
		                   .ctime = status.st_ctim.tv_sec,
		                   .ctimensec = status.st_ctim.tv_nsec,
		                   .mode = status.st_mode,
		                   .nlink = 1 };
}

/* Returns 0 if there is no such file. */
static uint64_t find_node(const char *name, int flags)
{
	for (uint64_t id = FUSE_ROOT_ID + 1; id < node_count; id++) {
		if (strcmp(nodes[id].name, name) == 0)
			return id;
	}

	int fd = openat(nodes[FUSE_ROOT_ID].fd, name, O_RDWR | flags, 0755);

	if (fd < 0 || node_count == MAX_NODES)
		return 0;
	nodes[node_count].fd = fd;
	(void)snprintf(nodes[node_count].name, sizeof(nodes[node_count].name), "%s", name);
	return node_count++;
}

static void handle_lookup(const struct fuse_in_header *request, const char *name, bool creates)
{
	struct {
		struct fuse_entry_out entry;
		struct fuse_open_out open;
	} reply = { { .nodeid = find_node(name, creates ? O_CREAT : 0) } };

	if (!reply.entry.nodeid) {
		send_reply(request, ENOENT, NULL, 0);
		return;
	}
	reply.entry.attr = get_attributes(reply.entry.nodeid);
	send_reply(request, 0, &reply, creates ? sizeof(reply) : sizeof(reply.entry));
}

static void handle_open(const struct fuse_in_header *request)
{
	/* Direct I/O brings each read here, and keeps a stalled one from locking the target's
	 * pages. */
	bool is_direct = is_from_hybtrace(request) && strcmp(stalled_operation, "fault") != 0;
	struct fuse_open_out reply = { .open_flags = FOPEN_KEEP_CACHE |
		                                     (is_direct ? FOPEN_DIRECT_IO : 0) };

	if (is_direct && strcmp(stalled_operation, "slow") == 0)
		usleep(SLOW_OPEN_DELAY_US);
	send_reply(request, 0, &reply, sizeof(reply));
}

static void handle_read(const struct fuse_in_header *request, const struct fuse_read_in *body)
{
	static char bytes[MAX_TRANSFER_SIZE];
	ssize_t count = pread(nodes[request->nodeid].fd, bytes, body->size, (off_t)body->offset);

	send_reply(request, count < 0 ? errno : 0, bytes, count < 0 ? 0 : count);
}

static void handle_write(const struct fuse_in_header *request, const struct fuse_write_in *body)
{
	struct fuse_write_out reply = { pwrite(nodes[request->nodeid].fd, body + 1, body->size,
		                               (off_t)body->offset) };

	send_reply(request, 0, &reply, sizeof(reply));
}

static void handle_request(const struct fuse_in_header *request)
{
	const void *body = request + 1;
	const struct fuse_init_out init_reply = { FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION,
		                                  .max_write = MAX_TRANSFER_SIZE };
	struct fuse_attr_out attributes = { .attr = get_attributes(request->nodeid
		                                                           ?: FUSE_ROOT_ID) };

	switch (request->opcode) {
	case FUSE_INIT:
		send_reply(request, 0, &init_reply, sizeof(init_reply));
		break;
	case FUSE_LOOKUP:
		handle_lookup(request, body, false);
		break;
	case FUSE_CREATE:
		handle_lookup(request, (const char *)body + sizeof(struct fuse_create_in), true);
		break;
	case FUSE_GETATTR:
	case FUSE_SETATTR:
		send_reply(request, 0, &attributes, sizeof(attributes));
		break;
	case FUSE_OPEN:
		handle_open(request);
		break;
	case FUSE_READ:
		handle_read(request, body);
		break;
	case FUSE_WRITE:
		handle_write(request, body);
		break;
	case FUSE_STATFS:
		send_reply(request, 0, &(struct fuse_statfs_out){ .st.namelen = 255 },
		           sizeof(struct fuse_statfs_out));
		break;
	case FUSE_FLUSH:
	case FUSE_RELEASE:
		send_reply(request, 0, NULL, 0);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	case FUSE_IOCTL:
		send_reply(request, ENOTTY, NULL, 0);
		break;
	default:
		send_reply(request, ENOSYS, NULL, 0);
	}
}

static bool mount_view(const char *directory)
{
	char options[128];

	nodes[FUSE_ROOT_ID].fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	(void)snprintf(options, sizeof(options),
	               "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
	return nodes[FUSE_ROOT_ID].fd >= 0 && device >= 0 && unshare(CLONE_NEWNS) == 0 &&
	       mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
	       mount("stalling", "/tmp", "fuse", 0, options) == 0;
}

int main(int argc, char **argv)
{
	static uint64_t buffer[MAX_TRANSFER_SIZE / sizeof(uint64_t) * 2];
	const struct fuse_in_header *request = (const void *)buffer;

	if (argc < 5 || !mount_view(argv[1])) {
		perror("stalling_fuse");
		return 1;
	}
	stalled_operation = argv[2];
	stalled_glob = argv[3];
	if (fork() == 0) {
		close(device);
		if (chdir("/tmp") == 0)
			execvp(argv[4], argv + 4);
		perror(argv[4]);
		return 1;
	}
	while (read(device, buffer, sizeof(buffer)) > 0 || errno == ENOENT) {
		if (should_stall(request))
			dprintf(STDOUT_FILENO, "stalled %u\n", request->pid);
		else
			handle_request(request);
	}
	return 1;
}
