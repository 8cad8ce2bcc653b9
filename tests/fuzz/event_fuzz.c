/* Input: an -e option, then optionally the values of -c and -F, a line each. */
#include "event/event.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_auto(GStrv) lines = g_strsplit(text, "\n", 3);
	g_autoptr(GError) error = nullptr;

	/* A probe opens the file that it names, which must not be just any on this host. */
	if (!lines[0] || ((strstr(text, "probe:") || strstr(text, "usdt:")) && strchr(text, '/')))
		return 0;

	g_autoptr(EventList) list =
		event_list_parse((const char *[]){ lines[0], nullptr }, lines[1],
	                         lines[1] ? lines[2] : nullptr, &error);

	g_assert_true(!list != !error);
	for (unsigned i = 0; list && i < list->events->len; i++) {
		const Event *event = event_list_get(list, i);

		g_assert_true(!event->period != !event->frequency);
		g_assert_true(event_list_find(list, event->name) == event);
	}
	return 0;
}
