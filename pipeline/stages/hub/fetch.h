/* pipeline/stages/hub/fetch.h - bring the files of one commit of a model into a folder.
 *
 * A file gets its name only once it is verified. Until then it grows under its checksum, so a later
 * attempt continues it, and can never continue it with another commit's content. */
#pragma once

#include "pipeline/stages/hub/remote.h"

struct hub_fetch {
    struct hub_model model;
    const char *folder;
    struct hub_settings settings;
    struct hub_client client;
    struct hub_listing listing;
    char cached[PATH_MAX]; /* the model's folder in the local cache */
    bool is_local;         /* the hub is not to be asked, and the listing is the cache's */
    struct pt_error why_local;
    int64_t done_bytes;
    int64_t total_bytes; /* for the caller to set, when it has chosen its files */
};

/* Lists the model, from the local cache if the hub will not. fetch starts zeroed, must not
 * move, and needs hub_fetch_close even after a failure. */
int hub_fetch_open(struct hub_fetch *fetch, const struct hub_model *model, const char *folder,
                   struct reporter *reporter, struct pt_error *err);
void hub_fetch_close(struct hub_fetch *fetch);

/* Keeps what the folder has, or copies from the local cache, or downloads. Fills in a checksum that
 * the local cache did not know. Fails when asked to leave. */
int hub_fetch_file(struct hub_fetch *fetch, struct hub_file *file, struct pt_error *err);

/* Completes err, which says what the local cache lacks, with why it was needed and the remedy. */
int hub_fetch_blame_cache(const struct hub_fetch *fetch, struct pt_error *err);
