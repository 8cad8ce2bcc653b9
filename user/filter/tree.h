/* A filter expression as it was typed. What its words mean depends on the event. */
#pragma once

#include <glib.h>

#define MAX_EXPRESSION_LENGTH 16384
#define MAX_EXPRESSION_DEPTH 32

enum node_kind {
	NODE_AND,
	NODE_OR,
	NODE_NOT,
	NODE_TERM,
};

enum comparison {
	COMPARE_EQUAL,
	COMPARE_UNEQUAL,
	COMPARE_LESS,
	COMPARE_AT_MOST,
	COMPARE_GREATER,
	COMPARE_AT_LEAST,
	COMPARE_BITS,
	COMPARE_GLOB,
	COMPARE_NOT_GLOB,
};

struct word {
	char *text;        /* without quotes */
	const char *place; /* in the expression */
	bool is_quoted;
};

typedef struct Node {
	enum node_kind kind;
	GPtrArray *children; /* Node; empty for a term */

	struct word field;
	enum comparison comparison;
	const char *comparison_place;
	GArray *values; /* struct word */
} Node;

/* `text` must outlive the tree. */
Node *node_parse(const char *text, GError **error);
void node_free(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_free)

static inline Node *node_child(const Node *node, unsigned index)
{
	return g_ptr_array_index(node->children, index);
}

const char *comparison_symbol(enum comparison comparison);
