#include <bpf/bpf.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "kernel/private.h"
#include "kernel/wait.h"

const struct settings *kernel_settings(const Kernel *kernel)
{
	return &kernel->settings;
}

__u32 *kernel_has_interpreters(const Kernel *kernel)
{
	return &kernel->control->has_interpreters;
}

struct lessons *kernel_lessons(const Kernel *kernel)
{
	return kernel->lessons;
}

void kernel_expect_command(Kernel *kernel)
{
	WRITE_ONCE(kernel->control->expecting_command, 1);
}

void kernel_follow_process(Kernel *kernel, pid_t pid)
{
	g_assert(kernel->settings.follow_command && pid > 0 && (unsigned)pid < MAX_PIDS);
	__atomic_fetch_or(&kernel->descendants[pid / 64], 1ULL << pid % 64, __ATOMIC_SEQ_CST);
}

/* Flips the given bits of the epoch. */
static void change_epoch(Kernel *kernel, uint64_t bits)
{
	uint64_t old = kernel->control->epoch;
	uint64_t epoch =
		((old & ~(uint64_t)UINT32_MAX) | (uint32_t)(old + EPOCH_SERIAL_STEP)) ^ bits;

	/* Pairs with the claim of a lane: we see it busy, or its owner sees this epoch. */
	__atomic_store_n(&kernel->control->epoch, epoch, __ATOMIC_SEQ_CST);
	for (unsigned i = 0; i < kernel->settings.lane_count; i++) {
		const struct lane *lane = &kernel->lanes[i];
		unsigned tries = 0;

		while (__atomic_load_n(&lane->busy, __ATOMIC_SEQ_CST) &&
		       __atomic_load_n(&lane->epoch, __ATOMIC_ACQUIRE) != epoch)
			wait_for_program(&tries);
	}
}

/* The programs write nothing, so one read takes them through every task. */
static void iterate(Kernel *kernel, const struct bpf_link *link, uint64_t edge)
{
	char nothing;

	if (!link)
		return;
	WRITE_ONCE(kernel->control->edge_time, edge);

	autoclose int fd = bpf_iter_create(bpf_link__fd(link));
	ssize_t result;

	do
		result = read(fd, &nothing, sizeof(nothing));
	while (result < 0 && errno == EAGAIN);
	if (result < 0)
		log_warning("cannot visit the sleeping threads, so their time may be missing: %s",
		            g_strerror(errno));
}

/* Has each CPU charge its counters to the thread that is running there. */
static void charge_counters(const Kernel *kernel)
{
	static const uint64_t null_arguments[3];

	for (unsigned cpu = 0; kernel->settings.counter_count && cpu < kernel->settings.cpu_count;
	     cpu++) {
		LIBBPF_OPTS(bpf_test_run_opts, options, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu,
		            .ctx_in = null_arguments, .ctx_size_in = sizeof(null_arguments));

		bpf_prog_test_run_opts(object_program_fd(kernel->object, "charge_at_switch"),
		                       &options);
	}
}

bool kernel_is_enabled(const Kernel *kernel)
{
	return kernel->control->epoch & EPOCH_ENABLED;
}

void kernel_set_enabled(Kernel *kernel, bool enabled)
{
	if (enabled == kernel_is_enabled(kernel))
		return;
	charge_counters(kernel);
	change_epoch(kernel, EPOCH_ENABLED);
	iterate(kernel, enabled ? kernel->adopt : kernel->sweep, clock_now());
}

void kernel_set_event_enabled(Kernel *kernel, unsigned event_index, bool enabled)
{
	if (enabled == !kernel->events[event_index].is_disabled)
		return;
	WRITE_ONCE(kernel->events[event_index].is_disabled, !enabled);
	change_epoch(kernel, 0);
	if (event_index != kernel->settings.wait_event || !kernel_is_enabled(kernel))
		return;
	WRITE_ONCE(kernel->control->is_ending_waits, !enabled);
	iterate(kernel, enabled ? kernel->adopt : kernel->sweep, clock_now());
	WRITE_ONCE(kernel->control->is_ending_waits, false);
}

void kernel_synchronize(Kernel *kernel)
{
	change_epoch(kernel, 0);
}

void kernel_cut_waits(Kernel *kernel)
{
	charge_counters(kernel);
	iterate(kernel, kernel->sweep, clock_now());
}

unsigned kernel_flip(Kernel *kernel, bool new_salt)
{
	unsigned side = kernel->control->epoch & EPOCH_SIDE;
	uint64_t salt = new_salt ? g_random_int() | 1 : 0;

	change_epoch(kernel, EPOCH_SIDE | salt << EPOCH_SALT_SHIFT);
	if (new_salt)
		iterate(kernel, kernel->sweep, 0);
	return side;
}

uint64_t kernel_take_missed_hits(Kernel *kernel, unsigned event)
{
	return miss_counters_take(kernel->misses, event) +
	       __atomic_exchange_n(&kernel->events[event].laneless, 0, __ATOMIC_RELAXED);
}

/* Returns whether the lane has had any sample on this side. */
static bool collect_tallies(Kernel *kernel, unsigned lane, unsigned side, struct tally *sums)
{
	size_t events = kernel->settings.event_count;
	struct tally *tallies = &kernel->tallies[(lane * 2 + side) * events];
	bool has_counts = false;

	for (size_t i = 0; i < events; i++) {
		if (!tallies[i].seen)
			continue;
		has_counts |= tallies[i].seen > tallies[i].filtered;
		sums[i].seen += tallies[i].seen;
		sums[i].filtered += tallies[i].filtered;
		amount_add(&sums[i].lost, &tallies[i].lost, MAX_VALUES);
		tallies[i] = (struct tally){};
	}
	return has_counts;
}

void kernel_collect(Kernel *kernel, unsigned side, kernel_count_handler *handle, void *data,
                    struct tally *sums)
{
	for (unsigned lane = 0; lane < kernel->settings.lane_count; lane++) {
		struct slot *slots = kernel->lanes[lane].slots[side];

		if (!collect_tallies(kernel, lane, side, sums))
			continue;
		for (struct slot *slot = slots; slot < slots + LANE_SLOTS; slot++) {
			if (amount_is_empty(&slot->amount))
				continue;
			handle(slot->id, &slot->amount, data);
			slot->amount = (struct amount){};
		}
	}
}

uint64_t kernel_ring_end(const Kernel *kernel)
{
	return record_ring_end(&kernel->ring);
}

void kernel_read_ring(Kernel *kernel, uint64_t end, kernel_record_handler *handle, void *data)
{
	record_ring_read(&kernel->ring, end, handle, data);
}

bool kernel_missed_module(Kernel *kernel)
{
	bool has_missed = __atomic_exchange_n(&kernel->control->missed_module, 0, __ATOMIC_SEQ_CST);

	for (size_t i = 0; i < G_N_ELEMENTS(kernel->module_hooks); i++)
		has_missed |= object_take_recursion_misses(kernel->module_hooks[i].fd,
		                                           &kernel->module_hooks[i].miss_count) > 0;
	return has_missed;
}

int kernel_ring_fd(const Kernel *kernel)
{
	return object_map_fd(kernel->object, "ring_wakeups");
}

void kernel_want_wake(Kernel *kernel)
{
	record_ring_request_wakeup(&kernel->ring);
}
