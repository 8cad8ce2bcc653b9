/* Expressions back to text, with every grouping spelt out. */
#include <string.h>

#include "filter/state.h"

char *filter_quote(const char *text)
{
	GString *out = g_string_new(text);

	g_string_replace(out, "\\", "\\\\", 0);
	g_string_replace(out, "\"", "\\\"", 0);
	return g_string_free(g_string_append_c(g_string_prepend_c(out, '"'), '"'), FALSE);
}

static void append_term(GString *out, const Filter *filter, const Node *term, const Event *event)
{
	g_autoptr(Check) check = filter_check(filter, term, event);
	bool is_text = check->operand.type == OPERAND_TEXT || check->operand.type == OPERAND_CGROUP;

	g_string_append_printf(out, "%s %s ", term->field.text,
	                       comparison_symbol(term->comparison));
	for (unsigned i = 0; i < term->values->len; i++) {
		const char *text = g_array_index(term->values, struct word, i).text;
		g_autofree char *shown = is_text ? filter_quote(text) : g_strdup(text);
		bool is_bare_duration = check->operand.type == OPERAND_DURATION &&
		                        g_ascii_isdigit(text[strlen(text) - 1]);

		g_string_append_printf(out, "%s%s%s", i ? "," : "", shown,
		                       is_bare_duration ? "s" : "");
	}
}

static void append_node(GString *out, const Filter *filter, const Node *node, const Event *event)
{
	const char *joint = node->kind == NODE_NOT ? "!" : "";

	if (node->kind == NODE_TERM)
		append_term(out, filter, node, event);
	for (unsigned i = 0; i < node->children->len; i++) {
		const Node *child = node_child(node, i);
		bool enclosed =
			node->kind == NODE_NOT || child->kind == NODE_AND || child->kind == NODE_OR;

		if (!node_applies(child, event))
			continue;
		g_string_append_printf(out, "%s%s", joint, enclosed ? "(" : "");
		append_node(out, filter, child, event);
		g_string_append(out, enclosed ? ")" : "");
		joint = node->kind == NODE_AND ? " && " : " || ";
	}
}

/* One line if it is the same for all the events, else a line for each. */
static void append_expression(GString *out, const Filter *filter,
                              const struct expression *expression)
{
	g_autoptr(GString) each = g_string_new(nullptr);
	g_autofree char *common = nullptr;
	bool differs = !expression->is_shared;

	for (unsigned i = expression->first; i < expression->end; i++) {
		const Event *event = event_list_get(filter->events, i);
		g_autoptr(GString) text = g_string_new(nullptr);

		if (expression->is_shared && event->role != EVENT_RECORDED)
			continue;
		if (node_applies(expression->root, event))
			append_node(text, filter, expression->root, event);
		else
			g_string_append(text, "every sample");
		g_string_append_printf(each, "%s: %s\n", event->name, text->str);
		if (!common)
			common = g_strdup(text->str);
		differs |= strcmp(common, text->str) != 0;
	}
	if (differs)
		g_string_append(out, each->str);
	else
		g_string_append_printf(out, "%s\n", common);
}

char *filter_describe(const Filter *filter)
{
	GString *out = g_string_new(nullptr);

	for (unsigned i = 0; i < filter->expressions->len; i++)
		append_expression(out, filter, g_ptr_array_index(filter->expressions, i));
	return g_string_free(out, FALSE);
}
