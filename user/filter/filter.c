#include "filter/filter.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/hint.h"
#include "candidate.h"
#include "filter/state.h"

static void expression_free(void *item)
{
	struct expression *expression = item;

	g_clear_pointer(&expression->root, node_free);
	g_free(expression->text);
	g_free(expression);
}

static void key_clear(void *key)
{
	g_free(((struct key *)key)->field);
}

/* One program serves all the tracepoints, so it can copy only as much as the shortest has. */
static unsigned shortest_record(const EventList *events)
{
	unsigned shortest = RECORD_COPY_WORDS * sizeof(__u64);

	for (unsigned i = 0; i < events->events->len; i++) {
		const Event *event = event_list_get(events, i);
		const struct event_field *fields = (struct event_field *)event->fields->data;
		unsigned count = event->fields->len;

		if (event->kind == EVENT_TRACEPOINT && !event->only_counts)
			shortest =
				MIN(shortest,
			            count ? fields[count - 1].offset + fields[count - 1].size : 0);
	}
	return shortest;
}

static void note_needs(Filter *filter, const struct operand *operand)
{
	unsigned end = (operand->offset + operand->size + 3) / 4 * 4;

	filter->gathers |= operand->gathers;
	if (operand->in_record && operand->kind != FIELD_ARRAY && end <= filter->record_copy_limit)
		filter->record_copy_size = MAX(filter->record_copy_size, end);
}

Filter *filter_new(const EventList *events)
{
	Filter *filter = g_new0(Filter, 1);

	filter->events = events;
	filter->record_copy_limit = shortest_record(events);
	filter->expressions = g_ptr_array_new_with_free_func(expression_free);
	filter->cgroups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	filter->cgroup_ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	filter->keys = g_array_new(FALSE, FALSE, sizeof(struct key));
	g_array_set_clear_func(filter->keys, key_clear);
	return filter;
}

void filter_free(Filter *filter)
{
	g_ptr_array_unref(filter->expressions);
	g_hash_table_unref(filter->cgroups);
	g_array_unref(filter->cgroup_ids);
	g_array_unref(filter->keys);
	g_free(filter->weight);
	g_free(filter);
}

Check *filter_check(const Filter *filter, const Node *term, const Event *event)
{
	const char *place;

	return check_new(term, event, filter->cgroups, filter->cgroup_ids, &place, nullptr);
}

struct operand filter_operand(const char *field, const Event *event)
{
	struct operand operand;

	if (field && event->role == EVENT_RECORDED && operand_find(&operand, event, field, nullptr))
		return operand;
	return (struct operand){ OPERAND_ABSENT };
}

bool node_applies(const Node *node, const Event *event)
{
	struct operand operand;

	if (node->kind == NODE_TERM)
		return operand_find(&operand, event, node->field.text, nullptr) &&
		       operand.type != OPERAND_ABSENT;
	for (unsigned i = 0; i < node->children->len; i++) {
		if (node_applies(node_child(node, i), event))
			return true;
	}
	return false;
}

/* With several events, the same name may have several types. */
static void name_event(const Filter *filter, const Event *event, const char *field, GError **error)
{
	if (filter->events->events->len > 1 && filter_is_key(field))
		g_prefix_error(error, "for %s, ", event->name);
}

static bool check_term(Filter *filter, const struct expression *expression, const Node *term,
                       GError **error)
{
	bool exists = false;

	for (unsigned i = expression->first; i < expression->end; i++) {
		const Event *event = event_list_get(filter->events, i);
		const char *place;

		if (expression->is_shared && event->role != EVENT_RECORDED)
			continue;

		g_autoptr(Check) check =
			check_new(term, event, filter->cgroups, filter->cgroup_ids, &place, error);

		if (!check) {
			name_event(filter, event, term->field.text, error);
			return hint_point_at(error, expression->text, place);
		}
		exists |= check->operand.type != OPERAND_ABSENT;
		note_needs(filter, &check->operand);
	}
	if (exists)
		return true;
	operand_fail_absent(filter->events, expression->first, expression->end, term->field.text,
	                    error);
	return hint_point_at(error, expression->text, term->field.place);
}

static bool check_node(Filter *filter, const struct expression *expression, const Node *node,
                       GError **error)
{
	for (unsigned i = 0; i < node->children->len; i++) {
		if (!check_node(filter, expression, node_child(node, i), error))
			return false;
	}
	return node->kind != NODE_TERM || check_term(filter, expression, node, error);
}

static bool add_expression(Filter *filter, const char *text, struct expression scope,
                           GError **error)
{
	struct expression *expression = g_memdup2(&scope, sizeof(scope));

	expression->text = g_strdup(text);
	expression->root = node_parse(expression->text, error);
	if (!expression->root || !check_node(filter, expression, expression->root, error)) {
		expression_free(expression);
		return false;
	}
	g_ptr_array_add(filter->expressions, expression);
	return true;
}

bool filter_add(Filter *filter, const char *expression, GError **error)
{
	struct expression scope = { .end = filter->events->events->len, .is_shared = true };

	return add_expression(filter, expression, scope, error);
}

bool filter_add_for_events(Filter *filter, unsigned first, unsigned count, const char *expression,
                           GError **error)
{
	return add_expression(filter, expression,
	                      (struct expression){ .first = first, .end = first + count }, error);
}

bool filter_is_key(const char *field)
{
	return g_str_has_prefix(field, "arg") || g_str_has_prefix(field, "retval");
}

/* Checks that some event has the field, and that it is text for all of those or for none. */
static bool check_field(Filter *filter, const char *field, bool *is_text, GError **error)
{
	unsigned count = filter->events->events->len;
	const Event *first = nullptr;

	for (unsigned i = 0; i < count; i++) {
		const Event *event = event_list_get(filter->events, i);
		struct operand operand = { OPERAND_ABSENT };

		if (event->role == EVENT_RECORDED && !operand_find(&operand, event, field, error))
			return false;
		if (operand.type == OPERAND_ABSENT)
			continue;
		if (first && *is_text != (operand.type == OPERAND_TEXT))
			return fail_usage(error,
			                  "%s is text for only one of %s and %s; trace them apart",
			                  field, first->name, event->name);
		first = event;
		*is_text = operand.type == OPERAND_TEXT;
		note_needs(filter, &operand);
	}
	return first || operand_fail_absent(filter->events, 0, count, field, error);
}

bool filter_set_weight(Filter *filter, const char *field, GError **error)
{
	bool is_text = false;

	if (!filter_is_key(field))
		return fail_usage(
			error, "--weight takes args.NAME, arg0 to arg5 or retval, not '%s'", field);
	if (!check_field(filter, field, &is_text, error))
		return false;
	if (is_text)
		return fail_usage(error, "%s is text, and --weight takes a number; use --by",
		                  field);
	g_free(filter->weight);
	filter->weight = g_strdup(field);
	return true;
}

bool filter_weighs(const Filter *filter, const Event *event)
{
	return filter_operand(filter->weight, event).type != OPERAND_ABSENT;
}

bool filter_has_text_key(const Filter *filter)
{
	for (unsigned i = 0; i < filter->keys->len; i++) {
		if (g_array_index(filter->keys, struct key, i).slot < 0)
			return true;
	}
	return false;
}

int filter_add_key(Filter *filter, const char *field, GError **error)
{
	int numbers = (int)filter->keys->len - filter_has_text_key(filter);
	bool is_text = false;

	if (!check_field(filter, field, &is_text, error))
		return -1;
	if (is_text ? filter_has_text_key(filter) : numbers == MAX_KEY_NUMBERS) {
		(void)fail_usage(
			error, "--by takes at most %d numbers and one text from an event; drop %s",
			MAX_KEY_NUMBERS, field);
		return -1;
	}
	g_array_append_vals(filter->keys, &(struct key){ g_strdup(field), is_text ? -1 : numbers },
	                    1);
	return (int)filter->keys->len - 1;
}

char *filter_format_key(const Filter *filter, int key, const Event *event, const __u64 *key_numbers,
                        const char *key_text)
{
	const struct key *chosen = &g_array_index(filter->keys, struct key, key);
	struct operand operand = filter_operand(chosen->field, event);

	if (operand.type == OPERAND_ABSENT)
		return nullptr;
	if (operand.type == OPERAND_TEXT)
		return g_strndup(key_text, KEY_TEXT_SIZE);

	uint64_t number = key_numbers[chosen->slot];

	if (operand.type == OPERAND_ADDRESS)
		return g_strdup_printf("0x%" PRIx64, number);
	return operand.is_signed ? g_strdup_printf("%" PRId64, (int64_t)number)
	                         : g_strdup_printf("%" PRIu64, number);
}

unsigned filter_gathers(const Filter *filter)
{
	return filter->gathers;
}

unsigned filter_record_copy_size(const Filter *filter)
{
	return filter->record_copy_size;
}

const GArray *filter_cgroups(const Filter *filter)
{
	return filter->cgroup_ids;
}

static bool is_task_term(const Node *term)
{
	return term->comparison == COMPARE_EQUAL &&
	       (strcmp(term->field.text, "pid") == 0 || strcmp(term->field.text, "tid") == 0);
}

static bool node_requires_task(const Node *node)
{
	unsigned requiring_count = 0;

	if (node->kind == NODE_TERM)
		return is_task_term(node);
	for (unsigned i = 0; i < node->children->len; i++)
		requiring_count += node_requires_task(node_child(node, i));
	if (node->kind == NODE_OR)
		return requiring_count == node->children->len;
	return node->kind == NODE_AND && requiring_count;
}

bool filter_requires_task(const Filter *filter)
{
	for (unsigned i = 0; i < filter->expressions->len; i++) {
		const struct expression *expression = g_ptr_array_index(filter->expressions, i);

		if (expression->is_shared && node_requires_task(expression->root))
			return true;
	}
	return false;
}

static GArray *tasks_of_term(const Filter *filter, const Node *term)
{
	bool is_thread = strcmp(term->field.text, "tid") == 0;

	if (!is_task_term(term))
		return nullptr;

	g_autoptr(Check) check = filter_check(filter, term, event_list_get(filter->events, 0));
	g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(struct filter_task));

	for (unsigned i = 0; i < check->ranges->len; i++) {
		const struct range *range = &g_array_index(check->ranges, struct range, i);

		/* A range takes in future tasks, and 0 is the idle task. */
		if (range->first != range->last || range->first == 0)
			return nullptr;
		g_array_append_vals(tasks, &(struct filter_task){ (int)range->first, is_thread },
		                    1);
	}
	return g_steal_pointer(&tasks);
}

/* Either set bounds what both allow: takes the smaller, or else the later. Each may be null. */
static void narrow_tasks(GArray **tasks, GArray *others)
{
	g_autoptr(GArray) unused = others;

	if (others && (!*tasks || others->len <= (*tasks)->len)) {
		unused = *tasks;
		*tasks = others;
	}
}

static GArray *tasks_of(const Filter *filter, const Node *node)
{
	g_autoptr(GArray) tasks = nullptr;

	if (node->kind == NODE_TERM)
		return tasks_of_term(filter, node);
	for (unsigned i = 0; node->kind != NODE_NOT && i < node->children->len; i++) {
		g_autoptr(GArray) part = tasks_of(filter, node_child(node, i));

		if (node->kind == NODE_OR && !part)
			return nullptr;
		if (node->kind == NODE_OR && tasks)
			g_array_append_vals(tasks, part->data, part->len);
		else
			narrow_tasks(&tasks, g_steal_pointer(&part));
	}
	return g_steal_pointer(&tasks);
}

GArray *filter_tasks(const Filter *filter)
{
	GArray *tasks = nullptr;

	for (unsigned i = 0; i < filter->expressions->len; i++) {
		const struct expression *expression = g_ptr_array_index(filter->expressions, i);

		if (expression->is_shared)
			narrow_tasks(&tasks, tasks_of(filter, expression->root));
	}
	return tasks;
}
