/* Adding one profile to another. */
#pragma once

#include "profile/profile.h"

/*
 * Adds the rows and accounting of `from`, and widens the run to cover both. Events are matched by
 * name; if two of one name have different columns, this fails and changes nothing.
 */
bool profile_merge(Profile *into, const Profile *from, GError **error);

/* The same, and labels each row with this interval's number and with the times of `from`. */
bool profile_merge_interval(Profile *into, const Profile *from, uint32_t interval, GError **error);
