# What the writers are built from besides C: the pprof schema, and the pages' scripts.

PROTOC_C ?= protoc-c
PPROF := $(BUILD)/generated/pprof.pb-c

GENERATED += $(PPROF).h
OBJECTS += $(PPROF).o

$(PPROF).c $(PPROF).h &: user/format/pprof.proto
	$(call step,PROTO)
	$(Q)$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(PPROF).o: $(PPROF).c
	$(call step,CC)
	$(Q)$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

.PHONY: lint-web
lint: lint-web
lint-web: node_modules/.package-lock.json
	$(Q)npx eslint user/format/web

node_modules/.package-lock.json: package.json package-lock.json
	$(Q)npm ci --ignore-scripts --no-audit --no-fund --loglevel error >/dev/null

# The fuzzer also starts from the saved profile, unpacked so that it can change the fields.
fuzz/profile: $(BUILD)/fuzz/seeds/profile/saved
$(BUILD)/fuzz/seeds/profile/saved: tests/data/saved-v1.pb.gz
	$(call step,SEED)
	$(Q)gzip -dc $< >$@
