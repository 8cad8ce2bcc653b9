#include "session/postponed.h"

size_t postponed_add(CountTable **table, const struct stack_count *count,
                     struct map_measure *measure)
{
	struct stack_count copy = *count;

	if (!*table)
		*table = count_table_new();
	if (measure->jit != count->stack->jit)
		*measure =
			(struct map_measure){ count->stack->jit, jit_map_size(count->stack->jit) };
	copy.map_size = measure->size;
	count_table_add(*table, &copy, SIZE_MAX);
	return count_table_get_counts(*table)->len;
}
