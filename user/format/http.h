/* POSTs JSON to one URL. libcurl takes longer to load than all else, so only this loads it. */
#pragma once

#include <glib.h>
#include <stdatomic.h>

struct http_options {
	const char *url;
	const char *path;   /* added to the URL's own, unless that ends in it */
	const char *secret; /* a bearer token or USER:PASSWORD; may be null, like the rest */
	const char *header;
	const char *ca_file;
	/* Once it is true, a request gives up within INTERRUPT_POLL_INTERVAL_MS. */
	const atomic_bool *cancelled;
};

typedef struct Http Http;

/* Makes no request. Refuses to send a secret unencrypted beyond this host. */
Http *http_new(const struct http_options *options, GError **error);
void http_free(Http *http);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Http, http_free)

enum http_outcome {
	HTTP_ACCEPTED,
	HTTP_TRY_AGAIN,
	HTTP_REFUSED,
};

/* Sets *error unless the body was accepted. No message holds the secret. */
enum http_outcome http_post(Http *http, GBytes *body, GError **error);
