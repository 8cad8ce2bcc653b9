/* What a field's name means for one event: its type, and where BPF finds it. */
#pragma once

#include "event/event.h"

enum operand_type {
	OPERAND_ABSENT, /* the event has no such field */
	OPERAND_NUMBER,
	OPERAND_ADDRESS,
	OPERAND_DURATION,
	OPERAND_CHOICE,
	OPERAND_CGROUP,
	OPERAND_TEXT,
};

struct operand {
	enum operand_type type;
	bool in_record;       /* otherwise `offset` is in struct candidate */
	enum field_kind kind; /* how to get from there to the text */
	unsigned offset, size;
	bool is_signed;
	const char *const *choices; /* by value */
	unsigned gathers;           /* enum gather */
	bool is_about_task;
	bool is_known_late; /* not while the candidate is `unfinished` */
};

/* Looks up NAME or NAME:TYPE. Fails if the field is there but cannot be read in that way. */
bool operand_find(struct operand *operand, const Event *event, const char *name, GError **error);

/*
 * Makes a probe's argument or result stand for the text that it points to. False for other fields.
 */
bool operand_follow(struct operand *operand, const Event *event);

/* Sets *error for a name that none of the events from `first` to before `end` has. Yields false. */
bool operand_fail_absent(const EventList *events, unsigned first, unsigned end, const char *name,
                         GError **error);
