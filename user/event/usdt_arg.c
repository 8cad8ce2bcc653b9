#include "event/usdt_arg.h"

#include <stddef.h>
#include <string.h>

#include "event/probed_file.h"

#define NUMBER "-?(?:0x[0-9a-f]+|[0-9]+)"

/* Matches the whole of `text`, and returns its groups, or null. The last group must take part. */
static GStrv match_groups(const char *pattern, const char *text)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_ANCHORED, 0, nullptr);
	g_autoptr(GMatchInfo) match = nullptr;

	return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch_all(match) : nullptr;
}

static __s64 number_of(const char *text)
{
	return (__s64)g_ascii_strtoull(text, nullptr, 0);
}

#if defined(__x86_64__)

/* In the order of struct pt_regs. */
static const char *const registers[][4] = {
	{ "r15", "r15d", "r15w", "r15b" },    { "r14", "r14d", "r14w", "r14b" },
	{ "r13", "r13d", "r13w", "r13b" },    { "r12", "r12d", "r12w", "r12b" },
	{ "rbp", "ebp", "bp", "bpl" },        { "rbx", "ebx", "bx", "bl" },
	{ "r11", "r11d", "r11w", "r11b" },    { "r10", "r10d", "r10w", "r10b" },
	{ "r9", "r9d", "r9w", "r9b" },        { "r8", "r8d", "r8w", "r8b" },
	{ "rax", "eax", "ax", "al" },         { "rcx", "ecx", "cx", "cl" },
	{ "rdx", "edx", "dx", "dl" },         { "rsi", "esi", "si", "sil" },
	{ "rdi", "edi", "di", "dil" },        [16] = { "rip" },
	[19] = { "rsp", "esp", "sp", "spl" },
};

static bool find_register(const char *name, __u16 *offset)
{
	for (size_t i = 0; i < G_N_ELEMENTS(registers); i++) {
		for (size_t j = 0; j < G_N_ELEMENTS(registers[i]); j++) {
			if (g_strcmp0(registers[i][j], name) == 0) {
				*offset = i * sizeof(__u64);
				return true;
			}
		}
	}
	return false;
}

/* Fails unless exactly one variable has the name. */
static bool find_variable(const GArray *symbols, const char *name, uint64_t *address)
{
	*address = 0;
	for (unsigned i = 0; i < symbols->len; i++) {
		const struct probed_symbol *symbol =
			&g_array_index(symbols, struct probed_symbol, i);

		if (strcmp(symbol->name, name) != 0)
			continue;
		if (*address && *address != symbol->address)
			return false;
		*address = symbol->address;
	}
	return *address != 0;
}

static enum probe_arg_kind parse_operand(const char *text, const GArray *symbols, uint64_t address,
                                         struct probe_arg *arg)
{
	g_auto(GStrv) part = nullptr;
	uint64_t variable;

	if (*text == '%')
		return find_register(text + 1, &arg->base) ? PROBE_ARG_REGISTER : PROBE_ARG_NONE;
	if ((part = match_groups("\\$(" NUMBER ")$", text))) {
		arg->value = number_of(part[1]);
		return PROBE_ARG_CONSTANT;
	}
	if ((part = match_groups("(" NUMBER ")?\\(%(\\w+)(?:,%(\\w+)(?:,([1248]))?)?(\\))$",
	                         text))) {
		arg->value = number_of(part[1]);
		if (*part[3])
			arg->scale = *part[4] ? *part[4] - '0' : 1;
		if (strcmp(part[2], "rip") != 0 && find_register(part[2], &arg->base) &&
		    (!*part[3] || find_register(part[3], &arg->index)))
			return PROBE_ARG_MEMORY;
		return PROBE_ARG_NONE;
	}
	/* The kernel shows a probe's program the probe's own address as the instruction pointer. */
	part = match_groups("(?:(" NUMBER ")\\+)?([\\w.]+)(?:\\+(" NUMBER "))?\\(%(rip)\\)$", text);
	if (!part || !find_variable(symbols, part[2], &variable))
		return PROBE_ARG_NONE;
	arg->value = (__s64)(variable - address + number_of(part[1]) + number_of(part[3]));
	find_register(part[4], &arg->base);
	return PROBE_ARG_MEMORY;
}

#elif defined(__aarch64__)

#define REGISTER "(sp|[xw](?:[12]?[0-9]|30))"

/* struct pt_regs starts with x0 to x30, and sp. */
static __u16 register_offset(const char *name)
{
	return (*name == 's' ? 31 : strtoul(name + 1, nullptr, 10)) * sizeof(__u64);
}

static enum probe_arg_kind parse_operand(const char *text, const GArray *symbols, uint64_t address,
                                         struct probe_arg *arg)
{
	g_auto(GStrv) part = nullptr;

	if ((part = match_groups(REGISTER "$", text))) {
		arg->base = register_offset(part[1]);
		return PROBE_ARG_REGISTER;
	}
	if ((part = match_groups("#?(" NUMBER ")$", text))) {
		arg->value = number_of(part[1]);
		return PROBE_ARG_CONSTANT;
	}
	if (!(part = match_groups("\\[" REGISTER "(?:, *#?(" NUMBER "))?(\\])$", text)))
		return PROBE_ARG_NONE;
	arg->base = register_offset(part[1]);
	arg->value = number_of(part[2]);
	return PROBE_ARG_MEMORY;
}

#endif

void usdt_args_parse(const char *text, const GArray *symbols, uint64_t address,
                     struct probe_arg args[MAX_PROBE_ARGS])
{
	/* On arm64 an operand has a space after each comma. */
	g_auto(GStrv) operands = g_regex_split_simple("(?<!,) +", text, G_REGEX_RAW, 0);

	for (size_t i = 0; i < MAX_PROBE_ARGS && operands[i]; i++) {
		g_auto(GStrv) part = match_groups("(-?)([1248])@(.+)$", operands[i]);

		if (!part)
			continue;
		args[i].is_signed = *part[1] == '-';
		args[i].size = *part[2] - '0';
		args[i].kind = parse_operand(part[3], symbols, address, &args[i]);
	}
}
