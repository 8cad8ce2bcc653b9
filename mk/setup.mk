# The targets that install whichever packages they lack: sudo make demo, bench and the test targets.
# Each then starts make anew, since this one read its flags before the libraries were there.

JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# Runs commands, and then hands what they built to the user who called sudo.
for_caller = $(1); status=$$?; \
	[ -z "$$SUDO_UID" ] || chown -Rh --from=0 "$$SUDO_UID:$$SUDO_GID" $(BUILD); exit $$status

.PHONY: demo test test-quick test-lockdep bench

demo:
	$(Q)tools/install-packages build demo
	+$(Q)$(call for_caller,$(MAKE) $(JOBS))
	$(Q)$(BUILD)/hybtrace --interval 100ms -o $(BUILD)/demo.html -o $(BUILD)/demo.pb.gz -- \
		sqlite3 :memory: '.read tests/workloads/query.sql' >/dev/null
	$(Q)$(BUILD)/hybtrace report $(BUILD)/demo.pb.gz
	$(Q)echo; echo "For the flame graph, open $(abspath $(BUILD))/demo.html in a browser."

test:
	$(Q)tools/install-packages build demo test
	+$(Q)$(call for_caller,$(MAKE) $(JOBS) --output-sync all unit fuzz arm64 && \
		$(MAKE) -j1 --keep-going e2e-host e2e-guests)

test-quick:
	$(Q)tools/install-packages build demo test
	+$(Q)$(call for_caller,$(MAKE) $(JOBS) --output-sync all unit && \
		$(MAKE) e2e-host MARKERS="not slow")

test-lockdep:
	$(Q)tools/install-packages build demo test lockdep
	+$(Q)$(call for_caller,$(MAKE) $(JOBS) && $(MAKE) e2e-lockdep)

# TOPICS='record startup' runs only those files of bench/. perf and bpftrace mount tracefs by
# themselves, so they get a mount namespace that nobody else sees.
bench:
	$(Q)tools/install-packages build demo test bench
	+$(Q)$(call for_caller,$(MAKE) $(JOBS) && \
		PYTHONPATH=tests unshare --mount $(PYTHON) -m bench $(TOPICS))
