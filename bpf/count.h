/* Owning a lane, counting in it, and telling user space what the counts mean. */
#pragma once

#include "ring.h"

static long try_spare_lane(__u32 index, __u32 *found)
{
	struct lane *lane = lanes_at(settings.cpu_count + index);

	if (!lane || READ_ONCE(lane->busy) || __sync_lock_test_and_set(&lane->busy, 1))
		return 0;
	*found = settings.cpu_count + index;
	return 1;
}

VERIFIED_ONCE long claim_spare_lane(void)
{
	__u32 found = settings.lane_count;

	bpf_loop(settings.lane_count - settings.cpu_count, try_spare_lane, &found, 0);
	return found;
}

/* Null if all are taken. */
SHARED_INLINE struct lane *lane_claim(void)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct lane *lane = lanes_at(cpu);

	/* The exchange is a full barrier: user space sees us busy, or we see its new epoch. */
	if (lane && __sync_lock_test_and_set(&lane->busy, 1))
		lane = lanes_at(claim_spare_lane());
	if (lane) {
		lane->epoch = READ_ONCE(control.epoch);
		lane->candidate.sample.cpu = cpu;
	}
	return lane;
}

SHARED_INLINE void lane_release(struct lane *lane)
{
	STORE_RELEASE(lane->busy, 0);
}

SHARED_INLINE __u64 lane_salt(const struct lane *lane)
{
	return lane->epoch >> EPOCH_SALT_SHIFT;
}

SHARED_INLINE struct tally *lane_tally(const struct lane *lane, __u32 event)
{
	__u32 side = lane->epoch & EPOCH_SIDE;

	return tallies_at((lane->number * 2 + side) * settings.event_count + event);
}

SHARED_INLINE struct slot *lane_slot(struct lane *lane, __u64 id)
{
	return &lane->slots[bounded(lane->epoch, 2)][bounded(id, LANE_SLOTS)];
}

SHARED_INLINE struct record_header lane_header(const struct lane *lane, enum record_type type,
                                               __u64 id, __u32 detail)
{
	return (struct record_header){ type, lane->number, detail, id };
}

/* Whether user space has been sent this id's meaning. It may forget, never invent. */
SHARED_INLINE bool id_is_known(__u64 id)
{
	const __u64 *known = known_ids_at((id >> 32) % KNOWN_IDS);

	return known && *known == id;
}

SHARED_INLINE bool send_definition(struct record_header *record, __u64 size, bool urgent)
{
	__u64 *known = known_ids_at((record->id >> 32) % KNOWN_IDS);

	if (!known || !ring_send(record, size, urgent))
		return false;
	*known = record->id;
	return true;
}

/* Gives the slot to `id`, spilling what it holds to the ring. */
VERIFIED_ONCE long take_slot(struct lane *lane, __u64 id)
{
	struct count_record record;
	struct slot *slot;

	if (!lane)
		return false;
	slot = lane_slot(lane, id);
	if (!amount_is_empty(&slot->amount)) {
		record.header = lane_header(lane, RECORD_COUNT, slot->id, lane->epoch & EPOCH_SIDE);
		record.amount = slot->amount;
		if (!ring_send(&record, sizeof(record), false))
			return false;
	}
	*slot = (struct slot){ .id = id };
	return true;
}

SHARED_INLINE bool count_in_flight_ring(void *context, const struct lane *lane, __u64 id)
{
	struct flight_sample sample = { .time = bpf_ktime_get_ns(),
		                        .id = id,
		                        .event = lane->candidate.sample.event,
		                        .amount = lane->amount };
	__u64 size = settings.has_siblings ? sizeof(sample) : FLIGHT_SAMPLE_LEAST_SIZE;

	return !bpf_perf_event_output(context, &flight_rings, BPF_F_CURRENT_CPU, &sample, size);
}

/* Adds lane->amount to a defined id, or else to the losses. An id of 0 is a loss. */
SHARED_INLINE void count(void *context, struct lane *lane, struct tally *tally, __u64 id)
{
	struct slot *slot = lane_slot(lane, id);
	int values = settings.has_siblings ? MAX_VALUES : 1;

	tally->seen += lane->amount.samples;
	if (settings.flight) {
		if (id && count_in_flight_ring(context, lane, id))
			return;
	} else if (id && (slot->id == id || take_slot(lane, id))) {
		amount_add(&slot->amount, &lane->amount, values);
		return;
	}
	amount_add(&tally->lost, &lane->amount, values);
}

SHARED_INLINE void count_filtered(struct tally *tally)
{
	tally->seen++;
	tally->filtered++;
}
