#include "unwind/dwarf_rule.h"

#include <dwarf.h>
#include <stdint.h>

/* Where the caller's value of a register is. */
struct place {
	enum {
		UNCHANGED,
		UNDEFINED,
		FROM_CFA,
		FROM_REGISTER,
		IN_REGISTER,
		ELSEWHERE
	} kind;
	unsigned number;
	int64_t offset;
};

static bool is_register_plus(const Dwarf_Op *op, unsigned *number, int64_t *offset)
{
	if (op->atom == DW_OP_bregx) {
		*number = op->number;
		*offset = (int64_t)op->number2;
	} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
		*number = op->atom - DW_OP_breg0;
		*offset = (int64_t)op->number;
	} else {
		return false;
	}
	return *number < REGISTER_COUNT;
}

static struct place place_of(Dwarf_Frame *frame, int number)
{
	struct place place = { ELSEWHERE };
	Dwarf_Op memory[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, memory, &ops, &count) != 0)
		return place;
	if (count == 0)
		return (struct place){ ops ? UNDEFINED : UNCHANGED };
	if (count == 1 && ops[0].atom == DW_OP_regx && ops[0].number < REGISTER_COUNT)
		return (struct place){ IN_REGISTER, ops[0].number };
	/* libdw starts offsets and expressions alike by pushing the CFA. */
	if (ops[0].atom != DW_OP_call_frame_cfa || count > 2)
		return place;
	if (count == 1 || ops[1].atom == DW_OP_plus_uconst)
		return (struct place){ FROM_CFA,
			               .offset = count == 1 ? 0 : (int64_t)ops[1].number };
	if (is_register_plus(&ops[1], &place.number, &place.offset))
		place.kind = FROM_REGISTER;
	return place;
}

/* The linker's one expression for all entries: sp + 8 + ((ip & 15) >= N ? 8 : 0). */
static bool is_plt_expression(const Dwarf_Op *ops, size_t count)
{
	return count == 9 && ops[1].atom == DW_OP_breg16 && ops[2].atom == DW_OP_lit15 &&
	       ops[3].atom == DW_OP_and && ops[4].atom >= DW_OP_lit0 &&
	       ops[4].atom <= DW_OP_lit15 && ops[5].atom == DW_OP_ge && ops[6].atom == DW_OP_lit3 &&
	       ops[7].atom == DW_OP_shl && ops[8].atom == DW_OP_plus;
}

static bool read_cfa(Dwarf_Frame *frame, struct rule *rule)
{
	unsigned base;
	int64_t offset;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0 ||
	    !is_register_plus(&ops[0], &base, &offset) || offset != (int32_t)offset)
		return false;
	rule->base = base;
	rule->offset = (int32_t)offset;
	if (is_plt_expression(ops, count)) {
		rule->kind = RULE_PLT;
		rule->addend = ops[4].atom - DW_OP_lit0;
		return true;
	}
	if (count == 1)
		return true;
	rule->flags |= RULE_INDIRECT;
	if (count == 3 && ops[2].atom == DW_OP_plus_uconst && ops[2].number <= UINT8_MAX)
		rule->addend = ops[2].number;
	else if (count != 2)
		return false;
	return ops[1].atom == DW_OP_deref;
}

static bool read_return(struct place place, int column, bool is_signal, struct rule *rule)
{
	if (place.kind == UNCHANGED || place.kind == IN_REGISTER) {
		rule->flags |= RULE_RETURN_IN_REGISTER;
		rule->return_at = place.kind == UNCHANGED ? column : (int)place.number;
		return rule->return_at < REGISTER_COUNT;
	}
	if (is_signal && place.kind == FROM_REGISTER && place.number == REGISTER_SP)
		rule->kind = RULE_SIGNAL;
	else if (place.kind != FROM_CFA)
		return false;
	rule->return_at = (int32_t)place.offset;
	return rule->return_at == place.offset;
}

/* A save that counts from anywhere else than `origin` does cannot be followed. */
static bool read_save(struct place place, struct place origin, __s16 *at)
{
	int64_t offset = place.offset - origin.offset;

	*at = NOT_SAVED;
	if (place.kind == UNCHANGED || place.kind == UNDEFINED)
		return true;
	if (place.kind != origin.kind || place.number != origin.number || offset < INT16_MIN ||
	    offset >= NOT_SAVED)
		return false;
	*at = (__s16)offset;
	return true;
}

static bool read_saves(Dwarf_Frame *frame, struct place origin, struct rule *rule)
{
	struct place fp = place_of(frame, REGISTER_FP);

	if (fp.kind == FROM_REGISTER && fp.number == REGISTER_FP) {
		rule->flags |= RULE_SAVES_FROM_FP;
		origin = (struct place){ FROM_REGISTER, REGISTER_FP };
	} else if (rule->flags & RULE_RETURN_IN_REGISTER) {
		origin = (struct place){ FROM_CFA };
	}
	rule->extra_at = NOT_SAVED;
	if (REGISTER_EXTRA != REGISTER_RETURN &&
	    !read_save(place_of(frame, REGISTER_EXTRA), origin, &rule->extra_at))
		return false;
	return read_save(fp, origin, &rule->fp_at);
}

/*
 * The CFI of glibc's lazy binder on arm64 leaves out the two words that the PLT has pushed, and so
 * has the return address above the CFA, where no real frame keeps it.
 */
static void mend_lazy_binder(struct rule *rule)
{
#ifdef ARCH_ARM64
	if (rule->flags || rule->base != REGISTER_SP || rule->return_at != 8)
		return;
	rule->offset += 16;
	rule->return_at = -8;
	if (rule->offset == 0) {
		rule->flags = RULE_RETURN_IN_REGISTER;
		rule->return_at = REGISTER_RETURN;
	}
#endif
}

struct rule dwarf_rule(Dwarf_Frame *frame)
{
	struct rule rule = { .kind = RULE_GENERAL };
	bool is_signal;
	int column = dwarf_frame_info(frame, nullptr, nullptr, &is_signal);
	struct place return_place = place_of(frame, column);

	if (return_place.kind == UNDEFINED)
		return (struct rule){ .kind = RULE_ROOT };
	if (!read_cfa(frame, &rule) || !read_return(return_place, column, is_signal, &rule) ||
	    !read_saves(frame, return_place, &rule))
		return (struct rule){ .kind = RULE_UNSUPPORTED };
	mend_lazy_binder(&rule);
	if (rule.kind == RULE_GENERAL && !rule.flags &&
	    (rule.base == REGISTER_SP || rule.base == REGISTER_FP))
		rule.kind = RULE_PLAIN;
	return rule;
}
