#include "binary/layout.h"

/* A node of a treap, which is also the layout of its subtree. */
struct Layout {
	gatomicrefcount references;
	uint32_t priority; /* random, and no lower than that of either child */
	uint32_t mapping_count;
	bool has_anonymous_code;
	Layout *left, *right;
	struct mapping mapping;
};

struct mapping mapping_copy(const struct mapping *mapping)
{
	if (mapping->image)
		image_ref(mapping->image);
	if (mapping->region)
		g_ref_string_acquire(mapping->region);
	return *mapping;
}

void mapping_clear(struct mapping *mapping)
{
	g_clear_pointer(&mapping->image, image_unref);
	g_clear_pointer(&mapping->region, g_ref_string_release);
}

Layout *layout_ref(Layout *layout)
{
	if (layout)
		g_atomic_ref_count_inc(&layout->references);
	return layout;
}

void layout_unref(Layout *layout)
{
	if (!layout || !g_atomic_ref_count_dec(&layout->references))
		return;
	layout_unref(layout->left);
	layout_unref(layout->right);
	mapping_clear(&layout->mapping);
	g_free(layout);
}

size_t layout_count_mappings(const Layout *layout)
{
	return layout ? layout->mapping_count : 0;
}

bool layout_has_anonymous_code(const Layout *layout)
{
	return layout && layout->has_anonymous_code;
}

static Layout *update_totals(Layout *node)
{
	node->mapping_count =
		layout_count_mappings(node->left) + 1 + layout_count_mappings(node->right);
	node->has_anonymous_code = !node->mapping.image || layout_has_anonymous_code(node->left) ||
	                           layout_has_anonymous_code(node->right);
	return node;
}

static Layout *create_node(struct mapping mapping, uint32_t priority)
{
	Layout *node = g_new(Layout, 1);

	*node = (Layout){ .priority = priority, .mapping = mapping_copy(&mapping) };
	g_atomic_ref_count_init(&node->references);
	return update_totals(node);
}

/* Consumes the reference to `node`, and returns an equal node that has no other references. */
static Layout *unshare_node(Layout *node)
{
	if (g_atomic_ref_count_compare(&node->references, 1))
		return node;

	Layout *copy = create_node(node->mapping, node->priority);

	copy->left = layout_ref(node->left);
	copy->right = layout_ref(node->right);
	layout_unref(node);
	return update_totals(copy);
}

/* Consumes both references. Every mapping of `low` must precede every mapping of `high`. */
static Layout *join_trees(Layout *low, Layout *high)
{
	Layout *root;

	if (!low || !high)
		return low ?: high;
	if (low->priority > high->priority) {
		root = unshare_node(low);
		root->right = join_trees(root->right, high);
	} else {
		root = unshare_node(high);
		root->left = join_trees(low, root->left);
	}
	return update_totals(root);
}

/* Consumes `tree`. `low` gets the mappings that start below `address`, and `high` the rest. */
static void split_tree(Layout *tree, uint64_t address, Layout **low, Layout **high)
{
	if (!tree) {
		*low = *high = nullptr;
		return;
	}
	tree = unshare_node(tree);
	if (tree->mapping.start < address) {
		split_tree(tree->right, address, &tree->right, high);
		*low = update_totals(tree);
	} else {
		split_tree(tree->left, address, low, &tree->left);
		*high = update_totals(tree);
	}
}

/* Consumes `tree`, and appends the part of `mapping`, if any, that lies in [start, end). */
static Layout *append_clipped(Layout *tree, const struct mapping *mapping, uint64_t start,
                              uint64_t end)
{
	if (!mapping || mapping->start >= end || mapping->end <= start)
		return tree;
	return join_trees(tree, create_node(mapping_clip(mapping, start, end), g_random_int()));
}

/* Replaces the non-empty range [start, end) with `replacement`, which may be null. */
static void replace_range(Layout **layout, uint64_t start, uint64_t end,
                          const struct mapping *replacement)
{
	const struct mapping *first = layout_find(*layout, start);
	Layout *low, *overlapped, *high;

	split_tree(*layout, first ? first->start : start, &low, &high);
	split_tree(high, end, &overlapped, &high);
	low = append_clipped(low, layout_find(overlapped, start), 0, start);
	low = append_clipped(low, replacement, start, end);
	low = append_clipped(low, layout_find(overlapped, end), end, UINT64_MAX);
	layout_unref(overlapped);
	*layout = join_trees(low, high);
}

static bool has_equivalent_mapping(const Layout *layout, const struct mapping *mapping)
{
	const struct mapping *old = layout_find(layout, mapping->start);

	return old && old->end >= mapping->end && old->image == mapping->image &&
	       old->region == mapping->region &&
	       (!old->image || old->offset - old->start == mapping->offset - mapping->start);
}

bool layout_add_mapping(Layout **layout, const struct mapping *mapping)
{
	if (mapping->start >= mapping->end || has_equivalent_mapping(*layout, mapping))
		return false;
	replace_range(layout, mapping->start, mapping->end, mapping);
	return true;
}

void layout_remove_range(Layout **layout, uint64_t start, uint64_t end)
{
	if (start < end)
		replace_range(layout, start, end, nullptr);
}

const struct mapping *layout_find(const Layout *layout, uint64_t address)
{
	while (layout && (address < layout->mapping.start || address >= layout->mapping.end))
		layout = address < layout->mapping.start ? layout->left : layout->right;
	return layout ? &layout->mapping : nullptr;
}

bool layout_visit_range(const Layout *layout, uint64_t start, uint64_t end, mapping_visitor *visit,
                        void *data)
{
	for (; layout; layout = layout->right) {
		const struct mapping *mapping = &layout->mapping;

		if (start < mapping->start &&
		    !layout_visit_range(layout->left, start, end, visit, data))
			return false;
		if (mapping->start >= end)
			break;
		if (mapping->end > start && !visit(mapping, data))
			return false;
	}
	return true;
}
