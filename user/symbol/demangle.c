#include "symbol/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

/* The C++ demangler works on the stack, in proportion to its input. */
#define MAX_MANGLED_LENGTH 8192
/* Back-references let a short symbol stand for gigabytes. */
#define MAX_DEMANGLED_LENGTH 65536
/* What glibc puts before a function's name for calls from within itself. */
#define GLIBC_ALIAS "__GI_"

struct output {
	GString *text;
	jmp_buf too_long;
};

typedef int Demangler(const char *symbol, int options, demangle_callbackref emit, void *output);

static void append(const char *text, size_t length, void *data)
{
	struct output *output = data;

	if (output->text->len + length > MAX_DEMANGLED_LENGTH)
		longjmp(output->too_long, 1);
	g_string_append_len(output->text, text, (gssize)length);
}

static bool run(Demangler *demangler, int options, const char *symbol, GString *text)
{
	struct output output = { .text = g_string_truncate(text, 0) };

	if (setjmp(output.too_long))
		return false;
	return demangler(symbol, options, append, &output);
}

static void drop_clone_suffix(char *symbol)
{
	static const char *const kinds[] = { "isra",     "constprop",  "part", "cold",
		                             "lto_priv", "localalias", "llvm", "__uniq" };

	for (char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));) {
		size_t length = strcspn(dot + 1, ".");

		for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
			if (length == strlen(kinds[i]) && strncmp(dot + 1, kinds[i], length) == 0)
				*dot = '\0';
		}
	}
}

char *demangle(const char *symbol)
{
	g_autofree char *plain = g_strdup(
		symbol + (g_str_has_prefix(symbol, GLIBC_ALIAS) ? strlen(GLIBC_ALIAS) : 0));

	drop_clone_suffix(plain);
	if (plain[0] != '_' || strlen(plain) > MAX_MANGLED_LENGTH)
		return g_steal_pointer(&plain);

	g_autoptr(GString) text = g_string_new(nullptr);
	int cxx_options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;

	/* Rust goes first, since its legacy symbols are also valid C++. */
	if (run(rust_demangle_callback, 0, plain, text) ||
	    run(cplus_demangle_v3_callback, cxx_options, plain, text))
		return g_strdup(text->str);
	return g_steal_pointer(&plain);
}
