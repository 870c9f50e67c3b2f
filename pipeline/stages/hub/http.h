/* pipeline/stages/hub/http.h - one request and its response, with no redirect and no second try.
 *
 * The token goes only to the endpoint's own scheme, host and port. */
#pragma once

#include <stddef.h>

#include "base/reporter.h"
#include "pipeline/stages/hub/settings.h"

/* Takes a piece of a successful response. offset is its place in the whole resource, and may lie
 * before the first byte that was asked for, since a server is free to send it all. */
typedef int http_receiver(void *context, int64_t offset, const char *data, size_t size,
                          struct pt_error *err);

struct http_request {
    int64_t first_byte;
    struct hub_timeout timeout;
    http_receiver *receive; /* NULL asks for the headers alone */
    void *context;
};

/* Its strings, and those of http_header, last until the next request. */
struct http_response {
    long status;          /* 0 if none came */
    const char *redirect; /* an absolute address, or NULL */
    int64_t end;          /* the offset past the last byte received */
};

enum http_outcome {
    HTTP_ANSWERED, /* with any status */
    HTTP_BROKEN,   /* err says how, and another try may succeed */
};

struct http;

/* Both arguments must outlive it. */
struct http *http_create(const struct hub_settings *settings, struct reporter *reporter,
                         struct pt_error *err);
/* Accepts NULL. */
void http_destroy(struct http *http);

/* Returns an enum http_outcome, or -1, which it also does when asked to leave. */
int http_send(struct http *http, const char *url, const struct http_request *request,
              struct http_response *response, struct pt_error *err);
/* "" if the last response had no such header. */
const char *http_header(const struct http *http, const char *name);
