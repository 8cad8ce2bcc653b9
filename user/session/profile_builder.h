/* Names batches of stacks and adds them up to a profile for each snapshot. For one thread. */
#pragma once

#include "session/plan.h"
#include "session/stack.h"

typedef struct ProfileBuilder ProfileBuilder;

/* Both must outlive it. */
ProfileBuilder *profile_builder_new(const Plan *plan, Namer *namer);
void profile_builder_free(ProfileBuilder *builder);

/* Returns the profile if the batch ends a snapshot, else null. The caller owns it. */
Profile *profile_builder_add(ProfileBuilder *builder, const Batch *batch);

/* A profile with the plan's events, whose ids count the recorded ones, and no rows. */
Profile *profile_for_plan(const Plan *plan);
