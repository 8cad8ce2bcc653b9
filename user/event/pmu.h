/* The PMUs that the kernel describes in sysfs. */
#pragma once

#include "event/event.h"

/* "cpu" stands for every kind of core. */
bool pmu_exists(const char *pmu);

/* Whether the processor's own counters are there, which many virtual machines hide. */
bool pmu_has_core(void);

/* PMU/TERMS/, where a term is FORMAT[=VALUE], config[12]=VALUE, or the name of an event. */
bool pmu_resolve(Event *event, const char *pmu, const char *terms, GError **error);

/* An event that a PMU names, without the PMU. False if none does. */
bool pmu_resolve_alias(Event *event, const char *name);

/* Makes a hardware event of a generic or raw config, with an encoding for each kind of core. */
void pmu_encode_on_cores(Event *event, uint32_t type, uint64_t config);

/* Adds PMU/NAME/ for each event that a PMU names. */
void pmu_add_names(GPtrArray *names);
