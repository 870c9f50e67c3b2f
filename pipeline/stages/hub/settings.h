/* pipeline/stages/hub/settings.h - what the environment says of the model hub.
 *
 * The variables are those of Hugging Face's own clients. An empty one counts as unset. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* For silence, not for a whole request. */
struct hub_timeout {
    const char *variable;
    int64_t seconds;
};

struct hub_settings {
    bool is_offline;
    char cache[PATH_MAX]; /* "" when there is no home to look in */

    /* The rest is not read when offline. */
    char endpoint[PATH_MAX]; /* with no final slash */
    char origin[PATH_MAX];   /* the endpoint up to its path, with a final slash */
    char host[256];          /* for messages, so without a user and password */
    char token[PATH_MAX];    /* "" for none; never shown */
    struct hub_timeout answer_timeout;
    struct hub_timeout download_timeout;
    const char *certificate_file; /* each of these three may be NULL */
    const char *certificate_folder;
    const char *plain_proxy; /* $HTTP_PROXY, the one spelling that libcurl ignores */
};

int hub_settings_read(struct hub_settings *settings, struct pt_error *err);
