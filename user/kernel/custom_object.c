#include "kernel/custom_object.h"

#include <bpf/btf.h>
#include <gelf.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "base/error.h"
#include "kernel/custom_value.h"

#define ENTRY "hybtrace_filter"

struct CustomObject {
	char *name, *path;
	int fd;
	Elf *elf;
	Elf_Data *symbols, *symbol_names;
	struct btf *types;
	GString *new_symbol_names;
};

static Elf_Scn *find_section(const CustomObject *object, const char *name)
{
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(object->elf, &names);
	for (Elf_Scn *section = nullptr; (section = elf_nextscn(object->elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    g_strcmp0(elf_strptr(object->elf, names, header.sh_name), name) == 0)
			return section;
	}
	return nullptr;
}

/* Null if the section is missing or has no bytes. */
static Elf_Data *data_of(Elf_Scn *section)
{
	Elf_Data *data = elf_getdata(section, nullptr);

	return data && data->d_buf ? data : nullptr;
}

static bool read_tables(CustomObject *object, GError **error)
{
	Elf_Scn *symbols = find_section(object, ".symtab");
	Elf_Data *types = data_of(find_section(object, ".BTF"));
	GElf_Shdr header;

	object->symbols = data_of(symbols);
	if (gelf_getshdr(symbols, &header))
		object->symbol_names = data_of(elf_getscn(object->elf, header.sh_link));
	if (!object->symbols || !object->symbol_names)
		return fail_usage(error, "%s is cut short or stripped; compile it again",
		                  object->name);
	object->new_symbol_names =
		g_string_new_len(object->symbol_names->d_buf, (gssize)object->symbol_names->d_size);
	object->types = types ? btf__new(types->d_buf, types->d_size) : nullptr;
	return object->types ||
	       fail_usage(error, "%s has no type information (BTF); compile it with -g",
	                  object->name);
}

CustomObject *custom_object_new(const char *name, const void *bytes, size_t size, GError **error)
{
	g_autoptr(CustomObject) object = g_new0(CustomObject, 1);
	GElf_Ehdr header;

	elf_version(EV_CURRENT);
	object->name = g_strdup(name);
	object->fd = memfd_create("bpf-object", MFD_CLOEXEC);
	object->path = g_strdup_printf("/proc/self/fd/%d", object->fd);
	if (object->fd < 0 || write(object->fd, bytes, size) != (ssize_t)size) {
		(void)fail(error, "cannot copy %s: %s", name, g_strerror(errno));
		return nullptr;
	}
	object->elf = elf_begin(object->fd, ELF_C_RDWR, nullptr);
	if (!gelf_getehdr(object->elf, &header) || header.e_machine != EM_BPF) {
		(void)fail_usage(error,
		                 "%s is not a BPF object; pass a .c file, or one compiled with "
		                 "`clang -target bpf -O2 -g -c`",
		                 name);
		return nullptr;
	}
	return read_tables(object, error) ? g_steal_pointer(&object) : nullptr;
}

void custom_object_free(CustomObject *object)
{
	if (object->new_symbol_names)
		g_string_free(object->new_symbol_names, TRUE);
	btf__free(object->types);
	elf_end(object->elf);
	descriptor_close(&object->fd);
	g_free(object->name);
	g_free(object->path);
	g_free(object);
}

static const char *symbol_name(const CustomObject *object, const GElf_Sym *symbol)
{
	const GString *names = object->new_symbol_names;

	return names->str + MIN(symbol->st_name, names->len);
}

static bool find_symbol(const CustomObject *object, const char *name, GElf_Sym *symbol)
{
	for (int i = 0; gelf_getsym(object->symbols, i, symbol); i++) {
		if (symbol->st_shndx != SHN_UNDEF && strcmp(symbol_name(object, symbol), name) == 0)
			return true;
	}
	return false;
}

static const char *type_name(const CustomObject *object, const struct btf_type *type)
{
	const char *name = btf__name_by_offset(object->types, type->name_off);

	return name ? name : "";
}

static bool has_filter_type(const CustomObject *object, int function)
{
	const struct btf *types = object->types;
	const struct btf_type *prototype =
		custom_type_resolve(types, btf__type_by_id(types, function)->type);

	if (!btf_is_func_proto(prototype) || btf_vlen(prototype) != 1)
		return false;

	const struct btf_type *result = custom_type_resolve(types, prototype->type);
	const struct btf_type *pointer = custom_type_resolve(types, btf_params(prototype)->type);

	return btf_is_int(result) && result->size == sizeof(int) && btf_is_ptr(pointer) &&
	       strcmp(type_name(object, custom_type_resolve(types, pointer->type)),
	              "hybtrace_sample") == 0;
}

/* The filter becomes part of a program that calls helpers which the kernel keeps for GPL code. */
static bool check_license(const CustomObject *object, GError **error)
{
	Elf_Data *data = data_of(find_section(object, "license"));

	for (size_t used = 0; data && used < data->d_size;) {
		g_autofree char *license =
			g_strndup((char *)data->d_buf + used, data->d_size - used);

		if (*license && !strstr(license, "GPL"))
			return fail_usage(error,
			                  "%s has the licence '%s', and a filter needs one that is "
			                  "compatible with the GPL, such as \"Dual BSD/GPL\"",
			                  object->name, license);
		used += strlen(license) + 1;
	}
	return true;
}

/* The variables (const struct btf_type) of a section; for .ksyms, functions too. */
static GPtrArray *variables_in(const CustomObject *object, const char *section_name)
{
	int id = btf__find_by_name_kind(object->types, section_name, BTF_KIND_DATASEC);
	const struct btf_type *section = id > 0 ? btf__type_by_id(object->types, id) : nullptr;
	GPtrArray *variables = g_ptr_array_new();

	for (int i = 0; section && i < btf_vlen(section); i++) {
		const struct btf_type *variable =
			btf__type_by_id(object->types, btf_var_secinfos(section)[i].type);

		if (variable && (btf_is_var(variable) || btf_is_func(variable)))
			g_ptr_array_add(variables, (void *)variable);
	}
	return variables;
}

static void list_names(const CustomObject *object, const char *section, GPtrArray *names)
{
	g_autoptr(GPtrArray) variables = variables_in(object, section);

	for (unsigned i = 0; i < variables->len; i++)
		g_ptr_array_add(names,
		                g_strdup(type_name(object, g_ptr_array_index(variables, i))));
}

static bool check_defined(const CustomObject *object, GError **error)
{
	g_autoptr(GPtrArray) kernels = g_ptr_array_new_with_free_func(g_free);
	GElf_Sym symbol;

	list_names(object, ".ksyms", kernels);
	list_names(object, ".kconfig", kernels);
	for (int i = 1; gelf_getsym(object->symbols, i, &symbol); i++) {
		const char *name = symbol_name(object, &symbol);

		if (symbol.st_shndx == SHN_UNDEF && *name &&
		    !g_ptr_array_find_with_equal_func(kernels, name, g_str_equal, nullptr))
			return fail_usage(
				error,
				"%s uses %s, and BPF has no libraries; define it in the file",
				object->name, name);
	}
	return true;
}

bool custom_object_check(const CustomObject *object, GError **error)
{
	int function = btf__find_by_name_kind(object->types, ENTRY, BTF_KIND_FUNC);
	GElf_Sym symbol;

	if (function < 0 || !find_symbol(object, ENTRY, &symbol) ||
	    GELF_ST_BIND(symbol.st_info) != STB_GLOBAL)
		return fail_usage(error,
		                  "%s has no function " ENTRY "; define `int " ENTRY
		                  "(struct hybtrace_sample *sample)`, and not as static",
		                  object->name);
	if (!has_filter_type(object, function))
		return fail_usage(error,
		                  "in %s, " ENTRY " has the wrong signature; it must be `int " ENTRY
		                  "(struct hybtrace_sample *sample)`",
		                  object->name);
	if (symbol.st_shndx != elf_ndxscn(find_section(object, ".text")))
		return fail_usage(error, "in %s, " ENTRY " is called by hybtrace; remove its SEC()",
		                  object->name);
	return check_defined(object, error) && check_license(object, error);
}

/* The compiler has already used the value of a constant that is not volatile. */
static bool is_volatile(const struct btf *types, unsigned id)
{
	const struct btf_type *type = btf__type_by_id(types, id);

	for (int depth = 0; type && depth < MAX_TYPE_DEPTH && !btf_is_volatile(type); depth++) {
		if (!btf_is_array(type) && !btf_is_mod(type) && !btf_is_typedef(type))
			return false;
		type = btf__type_by_id(types,
		                       btf_is_array(type) ? btf_array(type)->type : type->type);
	}
	return type && btf_is_volatile(type);
}

void custom_object_list_settings(const CustomObject *object, GPtrArray *names)
{
	g_autoptr(GPtrArray) variables = variables_in(object, ".rodata");

	for (unsigned i = 0; i < variables->len; i++) {
		const struct btf_type *variable = g_ptr_array_index(variables, i);

		if (is_volatile(object->types, variable->type))
			g_ptr_array_add(names, g_strdup(type_name(object, variable)));
	}
}

void custom_object_list_maps(const CustomObject *object, GPtrArray *names)
{
	list_names(object, ".maps", names);
}

bool custom_object_set(CustomObject *object, const char *name, const char *value, GError **error)
{
	g_autoptr(GPtrArray) variables = variables_in(object, ".rodata");
	Elf_Data *data = data_of(find_section(object, ".rodata"));
	GElf_Sym symbol;

	for (unsigned i = 0; i < variables->len; i++) {
		const struct btf_type *variable = g_ptr_array_index(variables, i);
		int64_t size = btf__resolve_size(object->types, variable->type);

		if (strcmp(type_name(object, variable), name) != 0)
			continue;
		if (!data || !find_symbol(object, name, &symbol) ||
		    symbol.st_value > data->d_size ||
		    (uint64_t)size > data->d_size - symbol.st_value)
			return fail_usage(error, "%s is damaged; compile it again", object->name);
		elf_flagdata(data, ELF_C_SET, ELF_F_DIRTY);
		return custom_value_parse(object->types, variable->type, value,
		                          (char *)data->d_buf + symbol.st_value, error);
	}
	return true;
}

/* Adding a string may move the types, so the type is found afterwards. */
static void rename_type(CustomObject *object, const char *name, unsigned kind, const char *new_name)
{
	int id = btf__find_by_name_kind(object->types, name, kind);
	int offset = id > 0 ? btf__add_str(object->types, new_name) : -1;

	if (offset > 0)
		((struct btf_type *)btf__type_by_id(object->types, id))->name_off = offset;
}

/* Weak symbols are meant to be shared, and libbpf knows some of them by name. */
static void rename_symbols(CustomObject *object, const char *prefix)
{
	GString *names = object->new_symbol_names;
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(object->symbols, i, &symbol); i++) {
		const char *name = symbol_name(object, &symbol);
		bool is_function = GELF_ST_TYPE(symbol.st_info) == STT_FUNC;

		if (GELF_ST_BIND(symbol.st_info) != STB_GLOBAL || symbol.st_shndx == SHN_UNDEF)
			continue;

		g_autofree char *new_name = g_strconcat(prefix, name, nullptr);

		if (strcmp(name, ENTRY) == 0)
			symbol.st_other = STV_HIDDEN;
		rename_type(object, name, is_function ? BTF_KIND_FUNC : BTF_KIND_VAR, new_name);
		symbol.st_name = names->len;
		g_string_append_len(names, new_name, (gssize)strlen(new_name) + 1);
		gelf_update_sym(object->symbols, i, &symbol);
	}
}

/* The linker refuses licences that differ in any byte, so this one goes by the tail of its name. */
static void set_license_aside(CustomObject *object)
{
	Elf_Scn *section = find_section(object, "license");
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header))
		return;
	header.sh_name += strlen("li");
	gelf_update_shdr(section, &header);
	rename_type(object, "license", BTF_KIND_DATASEC, "cense");
}

static void mark_line(CustomObject *object, struct bpf_line_info *line)
{
	const char *file = btf__name_by_offset(object->types, line->file_name_off);
	const char *source = btf__name_by_offset(object->types, line->line_off);
	unsigned number = BPF_LINE_INFO_LINE_NUM(line->line_col);

	if (!file || !source || !number)
		return;

	g_autofree char *marked = g_strdup_printf(CUSTOM_LINE_MARK "%s:%u: %s", file, number,
	                                          source + strspn(source, " \t"));
	int offset = btf__add_str(object->types, marked);

	if (offset > 0)
		line->line_off = offset;
}

/*
 * Older verifiers log a line's text, but not where it is from. The table in .BTF.ext is of 32-bit
 * words: the size of a record, then for each section its name, a count, and that many records.
 */
static void mark_lines(CustomObject *object)
{
	enum {
		HEADER_SIZE = 1,
		LINES_OFFSET = 4,
		LINES_SIZE = 5,
		HEADER_WORDS = 6
	};
	const size_t record_words = sizeof(struct bpf_line_info) / sizeof(uint32_t);
	Elf_Data *data = data_of(find_section(object, ".BTF.ext"));

	if (!data || data->d_size < HEADER_WORDS * sizeof(uint32_t))
		return;

	g_autofree uint32_t *words = g_memdup2(data->d_buf, data->d_size);
	size_t next = ((size_t)words[HEADER_SIZE] + words[LINES_OFFSET]) / sizeof(uint32_t);
	size_t end =
		MIN(next + words[LINES_SIZE] / sizeof(uint32_t), data->d_size / sizeof(uint32_t));

	if (next >= end || words[next] != sizeof(struct bpf_line_info))
		return;
	next++;
	while (next + 2 <= end) {
		uint32_t count = words[next + 1];

		for (next += 2; count && next + record_words <= end; count--, next += record_words)
			mark_line(object, (struct bpf_line_info *)&words[next]);
	}
	memcpy(data->d_buf, words, data->d_size);
}

void custom_object_isolate(CustomObject *object, const char *prefix)
{
	rename_symbols(object, prefix);
	set_license_aside(object);
	mark_lines(object);
}

const char *custom_object_save(CustomObject *object, GError **error)
{
	Elf_Data *types = data_of(find_section(object, ".BTF"));
	uint32_t size = 0;

	types->d_buf = (void *)btf__raw_data(object->types, &size);
	types->d_size = size;
	object->symbol_names->d_buf = object->new_symbol_names->str;
	object->symbol_names->d_size = object->new_symbol_names->len;
	/* Sections move, so each must be read before any is written. */
	for (Elf_Scn *section = nullptr; (section = elf_nextscn(object->elf, section));)
		elf_getdata(section, nullptr);
	elf_flagelf(object->elf, ELF_C_SET, ELF_F_DIRTY);
	if (elf_update(object->elf, ELF_C_WRITE) >= 0)
		return object->path;
	(void)fail_usage(error, "%s is damaged (%s); compile it again", object->name,
	                 elf_errmsg(-1));
	return nullptr;
}
