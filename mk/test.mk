# make unit: every unit test. make unit/base/clock or unit/base: just that program or folder.
# make e2e [ARGS='-k split']: the end-to-end tests, one at a time. e2e-host, e2e-guests and
# e2e-lockdep run one part each.

SANITIZED := $(BUILD)/sanitized
SANITIZE := -Og -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

UNIT_NAMES := $(patsubst tests/%_test.c,%,$(sort $(wildcard tests/unit/*/*_test.c)))
UNIT_FOLDERS := $(patsubst %/,%,$(sort $(dir $(UNIT_NAMES))))
# Any other C file there is a helper that every test may call.
UNIT_HELPERS := $(filter-out %_test.c,$(wildcard tests/unit/*.c tests/unit/*/*.c))

.PHONY: unit e2e e2e-host e2e-guests e2e-lockdep $(UNIT_NAMES) $(UNIT_FOLDERS)
.SECONDARY: $(UNIT_NAMES:%=$(SANITIZED)/tests/%_test.o)
.SECONDEXPANSION:

$(SANITIZED)/tests/%.o: PROJECT_CPPFLAGS += -Itests/unit
$(SANITIZED)/%.o: %.c | $$(GENERATED)
	$(call step,CC)
	$(Q)$(CC) $(PROJECT_CPPFLAGS) $(PROJECT_CFLAGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(SANITIZED)/libhybtrace.a: $(patsubst %.c,$(SANITIZED)/%.o,$(LIBRARY_SOURCES) $(UNIT_HELPERS)) \
		$$(OTHER_OBJECTS)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(SANITIZED)/%_test: $(SANITIZED)/%_test.o $(SANITIZED)/libhybtrace.a
	$(call step,LINK)
	$(Q)$(CC) $(PROJECT_CFLAGS) $(SANITIZE) -o $@ $^ $(LIBRARIES) -lcmocka

# GLib's slice allocator would hide leaks from the sanitizer. Tests run from the top of the tree.
$(UNIT_NAMES): %: $(SANITIZED)/tests/%_test
	$(Q)env -u SUDO_UID G_SLICE=always-malloc G_DEBUG=fatal-warnings $<

$(UNIT_FOLDERS): $$(filter $$@/%,$(UNIT_NAMES))
unit: $(UNIT_NAMES)

e2e: $(BUILD)/hybtrace
	$(Q)$(PYTHON) -m pytest $(ARGS)

# Host tests measure shares and rates, and tracers affect each other, so they run one at a time.
e2e-host: $(BUILD)/hybtrace
	$(Q)$(PYTHON) -m pytest --machines host -m '$(MARKERS)' --durations 10 $(ARGS)

# A guest emulates all of its CPUs in one thread, so each core can run one.
PARALLEL_GUESTS = --numprocesses $(shell nproc) --maxprocesses 4

e2e-guests: $(BUILD)/hybtrace
	$(Q)$(PYTHON) -m pytest --machines guests $(PARALLEL_GUESTS) --durations 10 $(ARGS)

e2e-lockdep: $(BUILD)/hybtrace
	$(Q)tests/lockdep/build-kernel $(HYBTRACE_CACHE) >/dev/null
	$(Q)$(PYTHON) -m pytest tests/lockdep $(PARALLEL_GUESTS) $(ARGS)

-include $(wildcard $(SANITIZED)/user/*/*.d $(SANITIZED)/tests/unit/*.d $(SANITIZED)/tests/unit/*/*.d)
