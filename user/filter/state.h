/* Inside user/filter: what a Filter holds. */
#pragma once

#include "filter/check.h"
#include "filter/filter.h"

struct expression {
	char *text;
	Node *root;
	unsigned first, end; /* the events that it is for */
	bool is_shared;      /* by all events, so that gates and triggers take only a part of it */
};

struct key {
	char *field;
	int slot; /* in key_numbers; -1 for key_text */
};

struct Filter {
	const EventList *events;
	GPtrArray *expressions; /* struct expression */
	GHashTable *cgroups;    /* path to bit mask */
	GArray *cgroup_ids;
	char *weight; /* a field, or null */
	GArray *keys; /* struct key */
	unsigned gathers;
	unsigned record_copy_size, record_copy_limit;
};

/* A term of an expression that has been added, for an event that the expression is for. */
Check *filter_check(const Filter *filter, const Node *term, const Event *event);

/* Whether the event has any of the fields that a node names. */
bool node_applies(const Node *node, const Event *event);

/* The operand of --weight or of a key; absent if the event lacks it, or if `field` is null. */
struct operand filter_operand(const char *field, const Event *event);
