#include "format/http.h"

#define CURL_DISABLE_TYPECHECK
#include <arpa/inet.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <string.h>

#include "base/error.h"
#include "base/interrupt.h"

#define LIBRARY "libcurl.so.4"

enum {
	CONNECT_SECONDS = 10,
	REQUEST_SECONDS = 30,
	MAX_REPLY_BYTES = 200,
};

#define CURL_FUNCTIONS(X)                                                                          \
	X(easy_init)                                                                               \
	X(easy_setopt)                                                                             \
	X(easy_getinfo)                                                                            \
	X(easy_strerror)                                                                           \
	X(easy_cleanup)                                                                            \
	X(multi_init)                                                                              \
	X(multi_add_handle)                                                                        \
	X(multi_perform)                                                                           \
	X(multi_poll)                                                                              \
	X(multi_info_read) X(multi_remove_handle) X(multi_cleanup) X(slist_append) X(slist_free_all)

struct Http {
#define DECLARE(name) typeof(curl_##name) *(name);
	CURL_FUNCTIONS(DECLARE)
#undef DECLARE
	CURL *curl;
	CURLM *multi;
	const atomic_bool *cancelled;
	struct curl_slist *headers;
	GString *reply;
};

static bool load_library(Http *http, GError **error)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	bool complete = library;

#define LOAD(name) complete = complete && (http->name = dlsym(library, "curl_" #name));
	CURL_FUNCTIONS(LOAD)
#undef LOAD
	if (!complete)
		return fail(error, "--push needs libcurl (%s); install libcurl4", dlerror());
	http->curl = http->easy_init();
	http->multi = http->multi_init();
	return (http->curl && http->multi) ||
	       fail(error, "libcurl could not start; check its installation");
}

static bool is_loopback(const char *host)
{
	struct in_addr address;

	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0;
}

/* No message repeats the URL, for people do put passwords there. */
static bool set_url(Http *http, const struct http_options *options, GError **error)
{
	g_autoptr(GUri) uri = g_uri_parse(options->url, G_URI_FLAGS_ENCODED, nullptr);
	const char *scheme = uri ? g_uri_get_scheme(uri) : "";
	bool is_plain = strcmp(scheme, "http") == 0;

	if ((!is_plain && strcmp(scheme, "https") != 0) || !g_uri_get_host(uri) ||
	    !*g_uri_get_host(uri) || g_uri_get_query(uri) || g_uri_get_fragment(uri))
		return fail_usage(
			error,
			"--push needs a URL such as http://localhost:4040 or https://HOST/PATH");
	if (g_uri_get_userinfo(uri))
		return fail_usage(error, "every user can read a password in the --push URL; put it "
		                         "in a file, and give --push-auth FILE");
	if (options->secret && is_plain && !is_loopback(g_uri_get_host(uri)))
		return fail_usage(
			error, "credentials would cross the network unencrypted; use an https URL");

	g_autoptr(GString) url = g_string_new(options->url);

	while (g_str_has_suffix(url->str, "/"))
		g_string_truncate(url, url->len - 1);
	if (!g_str_has_suffix(url->str, options->path))
		g_string_append(url, options->path);
	http->easy_setopt(http->curl, CURLOPT_URL, url->str);
	if (is_loopback(g_uri_get_host(uri)))
		http->easy_setopt(http->curl, CURLOPT_NOPROXY, "*");
	return true;
}

static void add_header(Http *http, const char *header)
{
	http->headers = http->slist_append(http->headers, header);
}

static void set_secret(Http *http, const char *secret)
{
	bool is_password = strchr(secret, ':');

	http->easy_setopt(http->curl, CURLOPT_HTTPAUTH,
	                  is_password ? CURLAUTH_BASIC : CURLAUTH_BEARER);
	http->easy_setopt(http->curl, is_password ? CURLOPT_USERPWD : CURLOPT_XOAUTH2_BEARER,
	                  secret);
}

static size_t keep_reply(const char *data, size_t size, size_t count, void *context)
{
	GString *reply = context;

	if (reply)
		g_string_append_len(reply, data, (gssize)MIN(count, MAX_REPLY_BYTES - reply->len));
	return count;
}

Http *http_new(const struct http_options *options, GError **error)
{
	g_autoptr(Http) http = g_new0(Http, 1);

	http->reply = g_string_new(nullptr);
	http->cancelled = options->cancelled;
	if (!load_library(http, error) || !set_url(http, options, error))
		return nullptr;
	add_header(http, "Content-Type: application/json");
	add_header(http, "Expect:");
	if (options->header)
		add_header(http, options->header);
	if (options->secret)
		set_secret(http, options->secret);
	if (options->ca_file) {
		http->easy_setopt(http->curl, CURLOPT_CAINFO, options->ca_file);
		/* libcurl would still trust the system's directory of certificates. */
		http->easy_setopt(http->curl, CURLOPT_CAPATH, (char *)nullptr);
	}
	/* By default libcurl verifies the certificate and the host, and follows no redirection. */
	http->easy_setopt(http->curl, CURLOPT_HTTPHEADER, http->headers);
	http->easy_setopt(http->curl, CURLOPT_USERAGENT, "hybtrace");
	http->easy_setopt(http->curl, CURLOPT_NOSIGNAL, 1L);
	http->easy_setopt(http->curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
	http->easy_setopt(http->curl, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
	http->easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, keep_reply);
	/* A reply may echo a secret in any encoding, so with one it is not kept for messages. */
	http->easy_setopt(http->curl, CURLOPT_WRITEDATA, options->secret ? nullptr : http->reply);
	/* Ending a request does not wait for a stalled DNS look-up. */
	http->easy_setopt(http->curl, CURLOPT_QUICK_EXIT, 1L);
	return g_steal_pointer(&http);
}

void http_free(Http *http)
{
	if (!http)
		return;
	if (http->multi)
		http->multi_cleanup(http->multi);
	if (http->curl) {
		http->easy_cleanup(http->curl);
		http->slist_free_all(http->headers);
	}
	g_string_free(http->reply, true);
	g_free(http);
}

static enum http_outcome judge_failure(const Http *http, CURLcode code, GError **error)
{
	bool is_untrusted =
		code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;

	(void)fail(error, "%s; %s",
	           code == CURLE_ABORTED_BY_CALLBACK ? "No answer" : http->easy_strerror(code),
	           is_untrusted ? "name the server's authority with --push-ca FILE"
	                        : "check the URL and the server");
	return is_untrusted ? HTTP_REFUSED : HTTP_TRY_AGAIN;
}

static enum http_outcome judge_status(const Http *http, long status, GError **error)
{
	const char *reply = g_strstrip(g_strdelimit(http->reply->str, "\r\n", ' '));

	if (status / 100 == 2)
		return HTTP_ACCEPTED;
	(void)fail(error, "HTTP status %ld%s%s; check %s", status, *reply ? ": " : "", reply,
	           status == 401 || status == 403 ? "--push-auth and --push-tenant"
	                                          : "the URL and the server's log");
	return status == 408 || status == 429 || status >= 500 ? HTTP_TRY_AGAIN : HTTP_REFUSED;
}

/* As curl_easy_perform(), which would notice a cancellation only once a second. */
static CURLcode perform_request(Http *http)
{
	CURLcode code = CURLE_ABORTED_BY_CALLBACK;
	const CURLMsg *result;
	int running_count;

	http->multi_add_handle(http->multi, http->curl);
	while (http->multi_perform(http->multi, &running_count) == CURLM_OK && running_count > 0 &&
	       !*http->cancelled)
		http->multi_poll(http->multi, nullptr, 0, INTERRUPT_POLL_INTERVAL_MS, nullptr);
	result = http->multi_info_read(http->multi, &(int){});
	if (result)
		code = result->data.result;
	http->multi_remove_handle(http->multi, http->curl);
	return code;
}

enum http_outcome http_post(Http *http, GBytes *body, GError **error)
{
	long status = 0;

	g_string_truncate(http->reply, 0);
	http->easy_setopt(http->curl, CURLOPT_POSTFIELDSIZE_LARGE,
	                  (curl_off_t)g_bytes_get_size(body));
	http->easy_setopt(http->curl, CURLOPT_POSTFIELDS, g_bytes_get_data(body, nullptr));

	CURLcode code = perform_request(http);

	if (code != CURLE_OK)
		return judge_failure(http, code, error);
	http->easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
	return judge_status(http, status, error);
}
