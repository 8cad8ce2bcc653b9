# make fuzz: every tests/fuzz/NAME_fuzz.c, briefly and from a fixed seed. make fuzz/NAME: just one.
# With FUZZ_SECONDS=600 each searches afresh for that long. A crashing input is left in build/fuzz.
# A fuzzer starts from tests/fuzz/seeds/NAME/ and $(FUZZED)/seeds/NAME/, and uses NAME.dict.

FUZZED := $(BUILD)/fuzz
FUZZ_NAMES := $(patsubst tests/%_fuzz.c,%,$(sort $(wildcard tests/fuzz/*_fuzz.c)))
FUZZ_FLAGS := -std=gnu23 -O1 -gline-tables-only -fsanitize=address,undefined \
	-fno-sanitize-recover=all -I$(BUILD)/generated
FUZZ_LIMIT = $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -runs=20000 \
	-max_total_time=10)

.PHONY: fuzz $(FUZZ_NAMES)
.SECONDARY: $(FUZZ_NAMES:%=$(FUZZED)/tests/%_fuzz.o)
.SECONDEXPANSION:

COVERAGE := -fsanitize=fuzzer-no-link
# Tracing its comparisons of a wrong name with every event's would take nearly all of the time.
$(FUZZED)/user/base/hint.o: COVERAGE :=

$(FUZZED)/%.o: %.c | $$(GENERATED)
	$(call step,CC)
	$(Q)$(CLANG) $(PROJECT_CPPFLAGS) $(FUZZ_FLAGS) $(COVERAGE) -MD -MP -c -o $@ $<

$(FUZZED)/libhybtrace.a: $(LIBRARY_SOURCES:%.c=$(FUZZED)/%.o) \
		$$(OTHER_OBJECTS)
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(FUZZED)/%_fuzz: $(FUZZED)/tests/fuzz/%_fuzz.o $(FUZZED)/libhybtrace.a
	$(call step,LINK)
	$(Q)$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

$(FUZZ_NAMES): fuzz/%: $(FUZZED)/%_fuzz
	$(Q)$(if $(FUZZ_SECONDS),,rm -rf $(FUZZED)/corpus/$* &&) mkdir -p $(FUZZED)/corpus/$*
	$(Q)G_SLICE=always-malloc G_DEBUG=fatal-warnings $< $(FUZZ_LIMIT) -timeout=25 \
		-artifact_prefix=$(FUZZED)/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(FUZZED)/corpus/$* $$(ls -d tests/fuzz/seeds/$* $(FUZZED)/seeds/$* 2>/dev/null) \
		>$<.log 2>&1 || { tail -n 80 $<.log; exit 1; }
	$(Q)echo "$@: $$(tail -n 1 $<.log)"

fuzz: $(FUZZ_NAMES)

-include $(wildcard $(FUZZED)/user/*/*.d $(FUZZED)/tests/fuzz/*.d)
