# make lint: every linter. make tidy/user/base: clang-tidy on one folder, skipping what has passed.

LINTED_FOLDERS := $(wildcard bench bpf examples include packaging tests tools user vmlinux .ci)
LINTED_C := $(sort $(shell find $(LINTED_FOLDERS) -name '*.[ch]' -o -name '*.cc'))
scripts_for = $(shell grep -rlIE '^$(HASH)!/.*($(1))$$' $(LINTED_FOLDERS))
HASH := \#
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(LINTED_C)))

.PHONY: lint lint-format lint-includes lint-shell lint-python format

lint: lint-format lint-includes lint-shell lint-python $(TIDY_STAMPS)

lint-format:
	$(Q)clang-format-$(LLVM_VERSION) --dry-run --Werror $(LINTED_C)

lint-includes:
	$(Q)tools/check-includes

lint-shell:
	$(Q)shellcheck $(call scripts_for,sh) $(wildcard packaging/*.bash)

PYTHON_SCRIPTS = $(call scripts_for,python3)
PYTHON_FILES = $(sort $(PYTHON_SCRIPTS) $(shell find $(LINTED_FOLDERS) -name '*.py'))
lint-python:
	$(Q)$(PYTHON) -m black --quiet --check --diff $(PYTHON_FILES)
	$(Q)$(PYTHON) -m flake8 $(PYTHON_FILES)
	$(Q)$(PYTHON) -m mypy --no-error-summary --scripts-are-modules \
		$(filter-out tests/e2e/% tests/lockdep/% tests/workloads/% tests/conftest.py,$(PYTHON_FILES))

format:
	$(Q)clang-format-$(LLVM_VERSION) -i $(LINTED_C)
	$(Q)$(PYTHON) -m black --quiet $(PYTHON_FILES)

TIDY_FLAGS = $(PROJECT_CPPFLAGS) -Itests/unit -std=gnu23
$(BUILD)/tidy/bpf/%: TIDY_FLAGS = $(BPF_FLAGS)
# Custom filters see the headers and the dialect that a user's filter does.
FILTER_STAMPS := $(filter $(BUILD)/tidy/examples/% $(BUILD)/tidy/tests/lockdep/%,$(TIDY_STAMPS))
$(FILTER_STAMPS): TIDY_FLAGS = $(filter-out $(WARNINGS) -Ivmlinux -std=%,$(BPF_FLAGS)) \
	-isystem $(BUILD)/tidy -idirafter /usr/include/$(shell $(CC) -print-multiarch)
$(FILTER_STAMPS): $(BUILD)/tidy/vmlinux.h
$(BUILD)/tidy/vmlinux.h:
	$(call step,BTF)
	$(Q)$(BPFTOOL) btf dump file /sys/kernel/btf/vmlinux format c >$@

.SECONDEXPANSION:
$(BUILD)/tidy/%.ok: % .clang-tidy | $$(GENERATED)
	$(call step,TIDY)
	$(Q)clang-tidy-$(LLVM_VERSION) --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	$(Q)$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	$(Q)touch $@

TIDY_FOLDERS := $(patsubst $(BUILD)/%/,%,$(sort $(dir $(TIDY_STAMPS))))
.PHONY: $(TIDY_FOLDERS)
$(TIDY_FOLDERS): $$(filter $(BUILD)/$$@/%,$(TIDY_STAMPS))

-include $(wildcard $(TIDY_STAMPS:.ok=.d))
