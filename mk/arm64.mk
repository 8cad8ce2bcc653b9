# make arm64: build/arm64/hybtrace, with a private copy of the libraries. clang compiles it, since
# Debian's cross GCC is too old for C23.

SYSROOT := $(HYBTRACE_CACHE)/sysroot_arm64

.PHONY: arm64
arm64:
	$(Q)tools/fetch-debs --with-depends arm64 $(SYSROOT) libgcc-12-dev \
		$$(grep -e '-dev$$' tools/packages/build.txt)
	+$(Q)PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
		PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
		$(MAKE) BUILD=$(BUILD)/arm64 ARCH=arm64 \
		CC='$(filter ccache,$(CC)) $(CLANG) --target=aarch64-linux-gnu --sysroot=$(SYSROOT)'
