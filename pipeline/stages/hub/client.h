/* pipeline/stages/hub/client.h - ask the hub something, and keep asking while that may help.
 *
 * What the hub refuses is bad input. A hub that stays out of reach or busy is a lasting fault. */
#pragma once

#include "pipeline/stages/hub/http.h"

#define HUB_COMMIT_HEADER "X-Repo-Commit"

struct hub_client {
    const struct hub_settings *settings;
    struct reporter *reporter;
    struct http *http; /* the owner's to create and destroy */
    bool was_answered;
};

enum hub_retry {
    HUB_RESTART, /* a cut response is asked for again */
    HUB_RESUME,  /* the resource cannot change, so only its rest is */
};

/* path follows the endpoint, and is escaped already. Redirects are followed, except that a request
 * for headers ends at the response that names the commit. */
int hub_client_ask(struct hub_client *client, const char *path, struct http_request request,
                   enum hub_retry retry, struct pt_error *err);
