#include "base/error.h"

GQuark hybtrace_error_quark(void)
{
	return g_quark_from_static_string("hybtrace-error");
}

int error_exit_status(const GError *error)
{
	if (error->domain == HYBTRACE_ERROR)
		return error->code;
	return error->domain == G_OPTION_ERROR ? ERROR_USAGE : ERROR_FAILURE;
}
