/* Unwinds this very process, and holds the result against libgcc's unwinder. */
#include "unit.h"

#include <alloca.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/processes.h"
#include "unwind/cfi.h"
#include "unwind/finish.h"

#define FRAME __attribute__((noinline, no_sanitize("address")))
#define MAX_FRAMES 256

static struct {
	struct walk walk;
	struct stack_memory memory;
	uint8_t blocks[STACK_BLOCKS * STACK_BLOCK_SIZE];
	void *expected[MAX_FRAMES];
	int depth;
	uint64_t top;
} taken;

static struct lessons lessons;
static int wipes;

static void count_wipe(void *unused)
{
	wipes++;
}

FRAME static void take_stack(void)
{
	ucontext_t context;
	uint64_t start;

	taken.depth = backtrace(taken.expected, MAX_FRAMES);
	getcontext(&context);
	taken.walk = (struct walk){ .known = TRACKED_REGISTERS, .previous = RULE_PLAIN };
#ifdef ARCH_X86_64
	taken.walk.address = context.uc_mcontext.gregs[REG_RIP] - 1;
	taken.walk.registers[REGISTER_SP] = context.uc_mcontext.gregs[REG_RSP];
	taken.walk.registers[REGISTER_FP] = context.uc_mcontext.gregs[REG_RBP];
	taken.walk.registers[REGISTER_EXTRA] = context.uc_mcontext.gregs[REG_RBX];
#else
	taken.walk.address = context.uc_mcontext.pc - 1;
	taken.walk.registers[REGISTER_SP] = context.uc_mcontext.sp;
	taken.walk.registers[REGISTER_FP] = context.uc_mcontext.regs[REGISTER_FP];
#endif
	start = taken.walk.registers[REGISTER_SP] & -(uint64_t)STACK_BLOCK_SIZE;
	taken.memory =
		(struct stack_memory){ taken.blocks,
		                       { { start, 0, (taken.top - start) / STACK_BLOCK_SIZE } } };
	/* Byte by byte, as the sanitizer's memcpy() objects to its own red zones. */
	for (uint64_t at = start; at < taken.top; at++)
		taken.blocks[at - start] = *(const volatile uint8_t *)at;
}

static GRand *shapes;
static int frames_left;
static void descend(void);

FRAME static void through_alloca(void)
{
	volatile char *bytes = alloca(g_rand_int_range(shapes, 1, 5000));

	descend();
	bytes[0] = 0;
}

/* gcc realigns such a frame, and describes it with DWARF expressions. */
FRAME static void through_realigned(void)
{
	volatile char aligned[64] __attribute__((aligned(256)));
	volatile char *bytes = alloca(g_rand_int_range(shapes, 1, 100));

	descend();
	aligned[0] = bytes[0] = 0;
	bytes[0] = aligned[0];
}

FRAME static void on_signal(int number)
{
	descend();
	__asm__ volatile("");
}

FRAME static void through_signal(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_NODEFER },
	          nullptr);
	(void)raise(SIGUSR1);
	__asm__ volatile("");
}

FRAME static void descend(void)
{
	static void (*const ways[])(void) = { through_alloca, through_realigned, through_signal };

	if (frames_left-- > 0)
		ways[g_rand_int_range(shapes, 0, G_N_ELEMENTS(ways))]();
	else
		take_stack();
	__asm__ volatile("");
}

static void *run_thread(void *unused)
{
	pthread_attr_t attributes;
	size_t size;
	void *bottom;

	pthread_getattr_np(pthread_self(), &attributes);
	pthread_attr_getstack(&attributes, &bottom, &size);
	pthread_attr_destroy(&attributes);
	taken.top = (uintptr_t)bottom + size;
	descend();
	return nullptr;
}

static void take_random_stack(int frames)
{
	pthread_t thread;

	frames_left = frames;
	pthread_create(&thread, nullptr, run_thread, nullptr);
	pthread_join(thread, nullptr);
}

static Layout *own_layout(Processes *processes)
{
	processes_read(processes, getpid(), true);
	return processes_layout(processes, processes_get(processes, getpid()), clock_now(),
	                        &(struct space_stamp){ .generation = 1 });
}

static void walks_agree_with_libgcc(void **state)
{
	g_autoptr(Processes) processes = processes_new(&(struct processes_setup){});
	g_autoptr(Teacher) teacher = teacher_new(&lessons, count_wipe, nullptr);
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint64_t));
	struct code code = { own_layout(processes), getpid() };

	shapes = g_rand_new_with_seed(3);
	for (int round = 0; round < 40; round++) {
		take_random_stack(round % 12);

		struct walk shallow = taken.walk;

		g_array_set_size(frames, 0);
		assert_int_equal(
			walk_finish(&taken.walk, &taken.memory, teacher, &code, MAX_FRAMES, frames),
			WALK_ROOT);
		/* Both begin in take_stack(), but the sanitizer puts a frame before libgcc's. */
		assert_in_range(taken.depth - frames->len, 0, 1);
		for (guint i = 1; i < frames->len; i++)
			assert_in_range((uintptr_t)taken.expected[taken.depth - i] -
			                        g_array_index(frames, uint64_t, frames->len - i),
			                0, 1);
		g_array_set_size(frames, 0);
		assert_int_equal(walk_finish(&shallow, &taken.memory, teacher, &code, 2, frames),
		                 WALK_TOO_DEEP);
	}
	g_rand_free(shapes);
}

static bool append_mapping(const struct mapping *mapping, void *mappings)
{
	g_ptr_array_add(mappings, (void *)mapping);
	return true;
}

/*
 * What BPF would look up is what the file says, also while the shelves are wiped again and again.
 */
static void lessons_say_what_the_files_do(void **state)
{
	g_autoptr(Processes) processes = processes_new(&(struct processes_setup){});
	g_autoptr(Teacher) teacher =
		teacher_new(memset(&lessons, 0, sizeof(lessons)), count_wipe, nullptr);
	g_autoptr(GRand) random = g_rand_new_with_seed(5);
	struct code code = { own_layout(processes), getpid() };
	struct range range = {};
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GPtrArray) mappings = g_ptr_array_new();

	layout_visit_range(code.layout, 0, UINT64_MAX, append_mapping, mappings);
	for (uint64_t generation = 1; generation < 8000; generation++) {
		const struct mapping *mapping =
			mappings->pdata[g_rand_int_range(random, 0, (int)mappings->len)];
		uint64_t address =
			mapping->start + g_rand_int(random) % (mapping->end - mapping->start);
		struct rule expected, taught;

		if (!mapping->image)
			continue;
		assert_int_equal(lessons_range_at(&lessons, generation, address, &range),
		                 WALK_NEEDS_RULE);
		assert_true(teacher_rule_at(teacher, &code, address, &taught));
		teacher_teach_space(teacher, &code, generation, frames, address);
		assert_int_equal(lessons_range_at(&lessons, generation, 1, &range), WALK_UNMAPPED);
		assert_int_equal(lessons_range_at(&lessons, generation, address, &range), WALK_ON);
		assert_int_equal(lessons_rule_at(&lessons, address + range.bias, &taught), WALK_ON);
		cfi_rule_at(mapping->image, mapping_offset(mapping, address), &expected);
		assert_memory_equal(&taught, &expected, sizeof(expected));
	}
	assert_true(wipes > 0);
}

static void a_large_space_is_loaded_by_region(void **state)
{
	const uint64_t generation = 1, page_size = 4096, end = 60 * REGION_SIZE;
	g_autoptr(Teacher) teacher =
		teacher_new(memset(&lessons, 0, sizeof(lessons)), count_wipe, nullptr);
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(Layout) layout = nullptr;
	struct range range;

	/* Some of these cross the boundary of a region. */
	for (uint64_t start = 0; start < end; start += 3 * page_size)
		layout_add_mapping(&layout, &(struct mapping){ start, start + 2 * page_size });
	for (uint64_t address = 0; address < end + 2 * REGION_SIZE; address += page_size) {
		if (address % REGION_SIZE == 0) {
			assert_int_equal(lessons_range_at(&lessons, generation, address, &range),
			                 WALK_NEEDS_RULE);
			teacher_teach_space(teacher, &(struct code){ layout }, generation, frames,
			                    address);
		}
		assert_int_equal(lessons_range_at(&lessons, generation, address, &range),
		                 layout_find(layout, address) ? WALK_ON : WALK_UNMAPPED);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(walks_agree_with_libgcc),
		cmocka_unit_test(lessons_say_what_the_files_do),
		cmocka_unit_test(a_large_space_is_loaded_by_region),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
