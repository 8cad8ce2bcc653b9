#include "filter/tree.h"

#include <string.h>

#include "base/error.h"
#include "base/hint.h"

#define SPACES " \t\r\n"
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.:"

struct parser {
	const char *text, *next;
	unsigned depth;
	GError **error;
};

static const char *const symbols[] = { "=", "!=", "<", "<=", ">", ">=", "&", "~", "!~" };

const char *comparison_symbol(enum comparison comparison)
{
	return symbols[comparison];
}

static void word_clear(void *word)
{
	g_free(((struct word *)word)->text);
}

static Node *node_new(enum node_kind kind)
{
	Node *node = g_new0(Node, 1);

	node->kind = kind;
	node->children = g_ptr_array_new_with_free_func((GDestroyNotify)node_free);
	node->values = g_array_new(FALSE, FALSE, sizeof(struct word));
	g_array_set_clear_func(node->values, word_clear);
	return node;
}

void node_free(Node *node)
{
	g_ptr_array_unref(node->children);
	g_array_unref(node->values);
	word_clear(&node->field);
	g_free(node);
}

static void *refuse(const struct parser *parser, const char *message)
{
	(void)fail_usage(parser->error, "%s", message);
	hint_point_at(parser->error, parser->text, parser->next);
	return nullptr;
}

static void advance(struct parser *parser, size_t length)
{
	parser->next += length + strspn(parser->next + length, SPACES);
}

/* Consumes a symbol, or the keyword (which may be null) that means the same. */
static bool take(struct parser *parser, const char *symbol, const char *keyword)
{
	const char *found = strncmp(parser->next, symbol, strlen(symbol)) == 0 ? symbol : nullptr;

	if (keyword && strspn(parser->next, NAME_CHARACTERS) == strlen(keyword) &&
	    g_ascii_strncasecmp(parser->next, keyword, strlen(keyword)) == 0)
		found = keyword;
	if (found)
		advance(parser, strlen(found));
	return found;
}

static bool take_comparison(struct parser *parser, enum comparison *comparison)
{
	*comparison = COMPARE_EQUAL;
	if (take(parser, "==", nullptr))
		return true;
	/* Backwards, so that "<=" comes before "<". */
	for (size_t i = G_N_ELEMENTS(symbols); strncmp(parser->next, "&&", 2) != 0 && i--;) {
		*comparison = i;
		if (take(parser, symbols[i], nullptr))
			return true;
	}
	return false;
}

/* A backslash takes the meaning from a quote or another backslash, and is otherwise kept. */
static char *take_quoted(struct parser *parser)
{
	g_autoptr(GString) text = g_string_new(nullptr);
	char quote = *parser->next;
	const char *end = parser->next + 1;

	for (; *end != quote; end++) {
		if (!*end)
			return refuse(parser, "this quote is never closed");
		end += *end == '\\' && (end[1] == quote || end[1] == '\\');
		g_string_append_c(text, *end);
	}
	advance(parser, end + 1 - parser->next);
	return g_string_free(g_steal_pointer(&text), FALSE);
}

static char *take_plain(struct parser *parser, size_t length, const char *complaint)
{
	if (!length)
		return refuse(parser, complaint);

	char *text = g_strndup(parser->next, length);

	advance(parser, length);
	return text;
}

static Node *parse_term(struct parser *parser)
{
	g_autoptr(Node) term = node_new(NODE_TERM);

	term->field.place = parser->next;
	term->field.text = take_plain(parser, strspn(parser->next, NAME_CHARACTERS),
	                              "expected a field, such as pid or comm");
	if (!term->field.text)
		return nullptr;
	term->comparison_place = parser->next;
	if (!take_comparison(parser, &term->comparison))
		return refuse(parser, "expected one of = != < <= > >= & ~ !~");
	do {
		struct word value = { .place = parser->next };

		value.is_quoted = *parser->next == '"' || *parser->next == '\'';
		value.text =
			value.is_quoted
				? take_quoted(parser)
				: take_plain(parser, strcspn(parser->next, SPACES ",()&|!<>=~\"'"),
		                             "expected a value");
		if (!value.text)
			return nullptr;
		g_array_append_val(term->values, value);
	} while (take(parser, ",", nullptr));
	return g_steal_pointer(&term);
}

static Node *parse_chain(struct parser *parser, enum node_kind kind);

static Node *parse_operand(struct parser *parser)
{
	if (parser->depth > MAX_EXPRESSION_DEPTH)
		return refuse(parser, "a filter nests at most " G_STRINGIFY(
					      MAX_EXPRESSION_DEPTH) " deep; flatten it");

	bool negated = take(parser, "!", "not");

	if (!negated && !take(parser, "(", nullptr))
		return parse_term(parser);
	parser->depth++;

	g_autoptr(Node) inner = negated ? parse_operand(parser) : parse_chain(parser, NODE_OR);

	parser->depth--;
	if (!inner)
		return nullptr;
	if (!negated)
		return take(parser, ")", nullptr) ? g_steal_pointer(&inner)
		                                  : refuse(parser, "expected &&, || or ')'");

	Node *node = node_new(NODE_NOT);

	g_ptr_array_add(node->children, g_steal_pointer(&inner));
	return node;
}

static Node *parse_chain(struct parser *parser, enum node_kind kind)
{
	g_autoptr(Node) chain = node_new(kind);

	do {
		Node *child =
			kind == NODE_OR ? parse_chain(parser, NODE_AND) : parse_operand(parser);

		if (!child)
			return nullptr;
		g_ptr_array_add(chain->children, child);
	} while (kind == NODE_OR ? take(parser, "||", "or") : take(parser, "&&", "and"));
	return chain->children->len == 1 ? g_ptr_array_steal_index(chain->children, 0)
	                                 : g_steal_pointer(&chain);
}

Node *node_parse(const char *text, GError **error)
{
	struct parser parser = { .text = text, .next = text, .error = error };

	if (strlen(text) > MAX_EXPRESSION_LENGTH) {
		parser.next += MAX_EXPRESSION_LENGTH;
		return refuse(&parser,
		              "a filter holds at most " G_STRINGIFY(
				      MAX_EXPRESSION_LENGTH) " bytes; shorten it, or use --bpf");
	}
	advance(&parser, 0);

	g_autoptr(Node) root = parse_chain(&parser, NODE_OR);

	if (root && *parser.next)
		return refuse(&parser, "expected &&, || or the end; quote a value that has spaces");
	return g_steal_pointer(&root);
}
