# Each bpf/NAME.bpf.c becomes an object that user/kernel embeds.

ARCH ?= $(shell $(CC) -dumpmachine | cut -d- -f1)
BPF_ARCH = $(if $(filter aarch64 arm64,$(ARCH)),arm64,x86)
# Given a pointer to const, libbpf's BPF_CORE_READ declares a const variable and then fills it.
BPF_FLAGS = -target bpf -mcpu=v3 -D__TARGET_ARCH_$(BPF_ARCH) -std=gnu23 -Iinclude -Ivmlinux \
	$(WARNINGS) -Wno-default-const-init-var-unsafe
BPF_OBJECTS := $(patsubst bpf/%.c,$(BUILD)/generated/%.o,$(wildcard bpf/*.bpf.c))

GENERATED += $(BPF_OBJECTS)

# bpftool's linker drops DWARF, and keeps BTF.
$(BPF_OBJECTS): $(BUILD)/generated/%.bpf.o: bpf/%.bpf.c
	$(call step,BPF)
	$(Q)$(CLANG) $(BPF_FLAGS) -O2 -g -fdebug-prefix-map=$(CURDIR)=. -MD -MP -MT $@ -MF $(@:.o=.d) \
		-c -o $@.debug $<
	$(Q)$(BPFTOOL) gen object $@ $@.debug

-include $(BPF_OBJECTS:.o=.d)
