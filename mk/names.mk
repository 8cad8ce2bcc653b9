# A program that names any address of a file, for the tests that compare names with other tools'.

.SECONDEXPANSION:
$(BUILD)/name_addresses: $(BUILD)/tests/tools/name_addresses.o $(BUILD)/tests/unit/binary/mapped.o \
		$$(filter-out $(BUILD)/user/cmd/main.o,$$(OBJECTS))
	$(call step,LINK)
	$(Q)$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

e2e e2e-host: $(BUILD)/name_addresses

-include $(BUILD)/tests/tools/name_addresses.d $(BUILD)/tests/unit/binary/mapped.d

fuzz/elf: $(BUILD)/fuzz/seeds/elf/named

# Packed tightly, so that mutations land on what is read, with its code where the fuzzer asks.
$(BUILD)/fuzz/seeds/elf/named: tests/workloads/named.c
	$(call step,CC)
	$(Q)$(CC) -O2 -g -o $@ $< -Wl,--build-id,-z,max-page-size=16,-z,noseparate-code,-Ttext-segment=0x800
