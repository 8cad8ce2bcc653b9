#include "cmd/deliver.h"

#include "base/log.h"

bool deliver(Output *output, Profile *profile, GError **error)
{
	bool written = output_check_events(output, profile, error) &&
	               output_add_snapshot(output, profile, error) && output_finish(output, error);
	g_autofree char *files = output_describe_files(output);

	if (files)
		log_info("Wrote %s", files);
	return written;
}
