#include "pipeline/stages/hub/http.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/text.h"
#include "pipeline/stages/hub/libcurl.h"

struct http {
    struct libcurl curl;
    CURL *handle; /* keeps its connections between requests */
    const struct hub_settings *settings;
    struct reporter *reporter;
    char failure[CURL_ERROR_SIZE];
    struct buffer headers; /* of the last response, each ending in a NUL */
};

/* A request under way. */
struct exchange {
    struct http *http;
    const struct http_request *request;
    struct http_response *response;
    struct pt_error *err;
    double heard_s;
    bool has_body;
    bool has_failed; /* here and not in libcurl, so err is filled */
};

#define SET(http, option, value) (http)->curl.easy_setopt((http)->handle, CURLOPT_##option, value)
#define GET(http, info, value) (http)->curl.easy_getinfo((http)->handle, CURLINFO_##info, value)

const char *http_header(const struct http *http, const char *name)
{
    size_t size = strlen(name);

    for (size_t at = 0; at < http->headers.size; at += strlen(http->headers.data + at) + 1) {
        const char *line = http->headers.data + at;

        if (strncasecmp(line, name, size) == 0 && line[size] == ':')
            return line + size + 1 + strspn(line + size + 1, " \t");
    }
    return "";
}

static size_t take_header(char *line, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    struct buffer *headers = &exchange->http->headers;
    size_t kept = size;

    while (kept > 0 && strchr(" \r\n", line[kept - 1]) != NULL)
        kept--;
    buffer_append(headers, line, kept);
    buffer_append(headers, "", 1);

    exchange->heard_s = machine_time_s();
    exchange->has_failed = buffer_check(headers, exchange->err) < 0;
    return exchange->has_failed ? 0 : one * size;
}

/* Where a body starts in its resource. "Content-Range: bytes 100-199/200" gives 100. */
static int find_body_start(struct exchange *exchange)
{
    const char *range = http_header(exchange->http, "Content-Range");
    int64_t *start = &exchange->response->end;
    char digits[20] = "";

    if (exchange->response->status != 206)
        return 0;
    if (sscanf(range, "bytes %19[0-9]", digits) == 1 &&
        text_to_integer(digits, 0, exchange->request->first_byte, start))
        return 0;
    return pt_give_up(exchange->err,
                      "%s sent the range '%s' when asked for the bytes from %" PRId64,
                      exchange->http->settings->host, range, exchange->request->first_byte);
}

static size_t take_body(char *data, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    const struct http_request *request = exchange->request;
    struct http_response *response = exchange->response;

    exchange->heard_s = machine_time_s();
    GET(exchange->http, RESPONSE_CODE, &response->status);
    if (response->status != 200 && response->status != 206)
        return one * size;

    if ((!exchange->has_body && find_body_start(exchange) < 0) ||
        request->receive(request->context, response->end, data, size, exchange->err) < 0) {
        exchange->has_failed = true;
        return 0;
    }

    exchange->has_body = true;
    exchange->heard_s = machine_time_s(); /* a slow disk is not the server's silence */
    response->end += (int64_t)size;
    reporter_bytes_moved(exchange->http->reporter, (int64_t)size);
    return one * size;
}

/* libcurl calls this at least once a second, and stops if it returns true. */
static int should_stop(void *context, curl_off_t size, curl_off_t received, curl_off_t sent_size,
                       curl_off_t sent)
{
    const struct exchange *exchange = context;

    (void)size, (void)received, (void)sent_size, (void)sent;
    return reporter_asked_to_leave(exchange->http->reporter) ||
           machine_time_s() - exchange->heard_s > (double)exchange->request->timeout.seconds;
}

static void set_up(struct http *http)
{
    const struct hub_settings *settings = http->settings;

    SET(http, USERAGENT, "ptflow");
    SET(http, NOSIGNAL, 1L);
    SET(http, TCP_KEEPALIVE, 1L);
    SET(http, BUFFERSIZE, 1L << 18);
    SET(http, ERRORBUFFER, http->failure);
    SET(http, SUPPRESS_CONNECT_HEADERS, 1L);
    SET(http, HEADERFUNCTION, take_header);
    SET(http, WRITEFUNCTION, take_body);
    SET(http, XFERINFOFUNCTION, should_stop);

    if (settings->certificate_file != NULL) {
        SET(http, CAINFO, settings->certificate_file);
        SET(http, PROXY_CAINFO, settings->certificate_file);
    }
    if (settings->certificate_folder != NULL) {
        SET(http, CAPATH, settings->certificate_folder);
        SET(http, PROXY_CAPATH, settings->certificate_folder);
    }
}

static int start(struct http *http, struct pt_error *err)
{
    if (libcurl_load(&http->curl, err) < 0)
        return -1;
    if (http->curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        http->handle = http->curl.easy_init();
    if (http->handle == NULL)
        return pt_fail(err, "cannot start libcurl");

    set_up(http);
    return 0;
}

struct http *http_create(const struct hub_settings *settings, struct reporter *reporter,
                         struct pt_error *err)
{
    struct http *http = memory_allocate(1, sizeof *http, err);

    if (http == NULL)
        return NULL;

    http->settings = settings;
    http->reporter = reporter;
    if (start(http, err) < 0) {
        http_destroy(http);
        return NULL;
    }
    return http;
}

void http_destroy(struct http *http)
{
    if (http == NULL)
        return;

    if (http->handle != NULL)
        http->curl.easy_cleanup(http->handle);
    buffer_free(&http->headers);
    free(http);
}

static CURLcode perform(struct exchange *exchange, const char *url)
{
    struct http *http = exchange->http;
    const struct hub_settings *settings = http->settings;
    const struct http_request *request = exchange->request;
    bool shows_token = settings->token[0] != '\0' && text_starts_with(url, settings->origin);
    char authorization[sizeof settings->token + 32];
    struct curl_slist headers = {authorization, NULL};
    char range[32];

    snprintf(authorization, sizeof authorization, "Authorization: Bearer %s", settings->token);
    snprintf(range, sizeof range, "%" PRId64 "-", request->first_byte);

    /* With no address set, libcurl would ask for the last one again. */
    CURLcode code = SET(http, URL, url);

    SET(http, NOBODY, (long)(request->receive == NULL));
    SET(http, HTTPHEADER, shows_token ? &headers : NULL);
    SET(http, RANGE, request->first_byte > 0 ? range : NULL);
    SET(http, PROXY, text_starts_with(url, "http://") ? settings->plain_proxy : NULL);
    SET(http, HEADERDATA, exchange);
    SET(http, WRITEDATA, exchange);
    SET(http, XFERINFODATA, exchange);
    SET(http, NOPROGRESS, 0L);

    if (code == CURLE_OK)
        code = http->curl.easy_perform(http->handle);

    /* Neither may outlast this frame. */
    SET(http, HTTPHEADER, NULL);
    SET(http, NOPROGRESS, 1L);
    return code;
}

static int explain(const struct exchange *exchange, CURLcode code, struct pt_error *err)
{
    const struct http *http = exchange->http;
    const char *reason = http->failure[0] != '\0' ? http->failure : http->curl.easy_strerror(code);

    if (exchange->has_failed)
        return -1;
    if (reporter_asked_to_leave(http->reporter))
        return pt_fail(err, "asked to leave");
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return pt_give_up(err,
                          "cannot trust the connection to %s: %s; if your site signs its own "
                          "certificates, name their file in $REQUESTS_CA_BUNDLE",
                          http->settings->host, reason);

    if (code == CURLE_ABORTED_BY_CALLBACK)
        pt_fail(err, "nothing came for %" PRId64 " s, the limit that $%s sets",
                exchange->request->timeout.seconds, exchange->request->timeout.variable);
    else
        pt_fail(err, "%s", reason);
    return HTTP_BROKEN;
}

int http_send(struct http *http, const char *url, const struct http_request *request,
              struct http_response *response, struct pt_error *err)
{
    struct exchange exchange = {http, request, response, err, .heard_s = machine_time_s()};

    *response = (struct http_response){0};
    buffer_truncate(&http->headers, 0);
    http->failure[0] = '\0';

    CURLcode code = perform(&exchange, url);

    GET(http, RESPONSE_CODE, &response->status);
    GET(http, REDIRECT_URL, &response->redirect);
    return code == CURLE_OK ? HTTP_ANSWERED : explain(&exchange, code, err);
}
