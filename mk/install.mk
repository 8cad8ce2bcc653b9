# make install [PREFIX=/usr/local] [DESTDIR=], make uninstall, and make deb.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*HYBTRACE_VERSION "\(.*\)"/\1/p' user/cmd/version.h)
# The manual's options come from --help. A cross build names a native hybtrace here.
HELP_FROM ?= $(BUILD)/hybtrace
ZSH_COMPLETIONS = share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

# Each is MODE:SOURCE:PLACE.
INSTALLED = 755:$(BUILD)/hybtrace:bin/hybtrace \
	644:$(BUILD)/hybtrace.1:share/man/man1/hybtrace.1 \
	644:packaging/hybtrace.bash:share/bash-completion/completions/hybtrace \
	644:packaging/hybtrace.zsh:$(ZSH_COMPLETIONS)/_hybtrace \
	$(foreach file,$(wildcard include/hybtrace/*.h),644:$(file):$(file)) \
	$(foreach file,$(wildcard *.md docs/*.md examples/*/*),644:$(file):share/doc/hybtrace/$(file))
for_each_installed = for entry in $(INSTALLED); do \
	source=$${entry\#*:}; source=$${source%:*}; place="$(DESTDIR)$(PREFIX)/$${entry\#\#*:}"; \
	$(1) || exit; done

.PHONY: install uninstall deb

$(BUILD)/hybtrace.1: packaging/hybtrace.1.in packaging/write-manual $(HELP_FROM)
	$(call step,MAN)
	$(Q)packaging/write-manual $(HELP_FROM) $< >$@

install: $(BUILD)/hybtrace $(BUILD)/hybtrace.1
	$(Q)$(call for_each_installed,install -D -m $${entry%%:*} $$source "$$place")

uninstall:
	$(Q)$(call for_each_installed,rm -f "$$place")

deb: $(BUILD)/hybtrace $(BUILD)/hybtrace.1
	$(Q)rm -rf $(BUILD)/deb
	+$(Q)umask 022 && $(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb/debian/hybtrace
	$(Q)packaging/build-deb $(VERSION) $(BUILD)/deb $(BUILD)
