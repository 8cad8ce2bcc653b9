# Builds build/hybtrace. The other targets live in mk/, one file a topic.

BUILD ?= build
LLVM_VERSION := 22
CLANG ?= clang-$(LLVM_VERSION)
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
# Where tests keep kernels and the arm64 libraries. Several checkouts may share it.
export HYBTRACE_CACHE ?= $(HOME)/.cache/hybtrace
export HYBTRACE_BUILD := $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE := 1

PACKAGES := glib-2.0 libbpf libelf libdw jansson zlib liblzma libprotobuf-c ncursesw libxxhash \
	libcap libseccomp
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers

HARDENING := $(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,-D_FORTIFY_SOURCE=3) \
	-fPIE -fstack-protector-strong -fstack-clash-protection -Werror=format-security
PROJECT_LDFLAGS := -pie -Wl,-z,relro,-z,now,-z,noexecstack,--build-id

PROJECT_CPPFLAGS = -D_GNU_SOURCE -Iuser -Iinclude -isystem $(BUILD)/generated \
	$(addprefix --embed-dir=,include $(BUILD)/generated $(LIBBPF_INCLUDE)) \
	$(patsubst -I%,-isystem %,$(PACKAGE_CFLAGS))
PROJECT_CFLAGS = -std=gnu23 $(WARNINGS) -Wmissing-prototypes -pthread -ffile-prefix-map=$(CURDIR)=.
PACKAGE_CFLAGS := $(shell $(PKG_CONFIG) --cflags-only-I $(PACKAGES) 2>/dev/null)
LIBBPF_INCLUDE := $(shell $(PKG_CONFIG) --variable=includedir libbpf 2>/dev/null)
LIBRARIES := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -liberty -lm

SOURCES := $(sort $(wildcard user/*/*.c))
LIBRARY_SOURCES := $(filter-out user/cmd/main.c,$(SOURCES))
OBJECTS = $(SOURCES:%.c=$(BUILD)/%.o)
# What mk/ files add to OBJECTS. Tests link these as they are, without sanitizers.
OTHER_OBJECTS = $(filter-out $(SOURCES:%.c=$(BUILD)/%.o),$(OBJECTS))
# What must exist before any source compiles; mk/ files add to it.
GENERATED := $(BUILD)/compiler.ok

# A recipe starts with $(call step,NAME) and puts $(Q) before its commands; V=1 shows them.
Q := $(if $(V),,@)
step = @mkdir -p $(@D)$(if $(V),, && printf '  %-6s %s\n' $(1) $@)

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean

include $(sort $(wildcard mk/*.mk))

all: $(BUILD)/hybtrace

$(BUILD)/compiler.ok:
	$(call step,CHECK)
	$(Q)printf '#if __GNUC__ < 16 && __clang_major__ < $(LLVM_VERSION)\n#error\n#endif\n' | \
		$(CC) -E -o $@ - 2>/dev/null || \
		{ echo 'hybtrace needs GCC 16 or later, which "$(CC)" is not; name one in CC.' >&2; exit 1; }

$(BUILD)/hybtrace: $(OBJECTS)
	$(call step,LINK)
	$(Q)$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(PROJECT_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/%.o: %.c | $(GENERATED)
	$(call step,CC)
	$(Q)$(CC) $(PROJECT_CPPFLAGS) $(HARDENING) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) \
		-MD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
