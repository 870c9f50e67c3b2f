#include "pipeline/stages/hub/fetch.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "base/output.h"
#include "pipeline/stages/hub/cache.h"

enum {
    /* Often enough that the last sync of a large file is never taken for a hang. */
    SYNC_EVERY_BYTES = 64 << 20,
};

static int check_staying(const struct hub_fetch *fetch, struct pt_error *err)
{
    return reporter_asked_to_leave(fetch->client.reporter) ? pt_fail(err, "asked to leave") : 0;
}

int hub_fetch_blame_cache(const struct hub_fetch *fetch, struct pt_error *err)
{
    struct pt_error lack = *err;

    /* Where the hub refused, another client would get no further. */
    if (fetch->why_local.kind == PT_BAD_INPUT && !fetch->settings.is_offline) {
        *err = fetch->why_local;
        return -1;
    }

    pt_error_set(err, fetch->why_local.kind,
                 "%.400s. The local cache cannot stand in: %.400s. To fill it, run `hf download %s "
                 "--revision %s` where there is a network",
                 fetch->why_local.text, lack.text, fetch->model.name, fetch->model.revision);
    return -1;
}

static int list_remote(struct hub_fetch *fetch, struct pt_error *err)
{
    struct hub_client *client = &fetch->client;

    client->http = http_create(&fetch->settings, client->reporter, err);
    if (client->http == NULL)
        return -1;
    return hub_remote_list(client, &fetch->model, &fetch->listing, err);
}

static int list_local(struct hub_fetch *fetch, struct pt_error *err)
{
    fetch->is_local = true;
    hub_listing_free(&fetch->listing);
    if (hub_cache_list(fetch->cached, &fetch->model, &fetch->listing, err) < 0)
        return hub_fetch_blame_cache(fetch, err);

    if (!fetch->settings.is_offline)
        reporter_warn(fetch->client.reporter, "taking commit %s from the local cache: %.400s",
                      fetch->listing.commit, fetch->why_local.text);
    return 0;
}

int hub_fetch_open(struct hub_fetch *fetch, const struct hub_model *model, const char *folder,
                   struct reporter *reporter, struct pt_error *err)
{
    fetch->model = *model;
    fetch->folder = folder;
    fetch->client = (struct hub_client){.settings = &fetch->settings, .reporter = reporter};

    if (hub_settings_read(&fetch->settings, err) < 0 ||
        hub_cache_locate(fetch->cached, fetch->settings.cache, model, err) < 0)
        return -1;

    if (fetch->settings.is_offline) {
        pt_reject(&fetch->why_local, "$HF_HUB_OFFLINE or $TRANSFORMERS_OFFLINE forbids downloads");
        return list_local(fetch, err);
    }

    if (list_remote(fetch, &fetch->why_local) == 0)
        return 0;
    return check_staying(fetch, err) < 0 ? -1 : list_local(fetch, err);
}

void hub_fetch_close(struct hub_fetch *fetch)
{
    http_destroy(fetch->client.http);
    hub_listing_free(&fetch->listing);
}

/* -1 if there is no such file. */
static int64_t size_of(const char *path)
{
    struct stat status;

    return path_exists(path) && stat(path, &status) == 0 ? status.st_size : -1;
}

/* Also false of what cannot be read, so that the caller goes on to its next source, and when asked
 * to leave, which the caller must rule out before it condemns a file. */
static bool is_sound(const struct hub_fetch *fetch, const struct hub_file *file, const char *path)
{
    char hash[HUB_HASH_SIZE];
    struct pt_error ignored;

    return size_of(path) == file->size &&
           hub_file_hash(hash, file, path, fetch->client.reporter, &ignored) == 0 &&
           strcmp(hash, file->checksum) == 0;
}

/* A file on its way into the folder. */
struct arrival {
    const struct hub_fetch *fetch;
    const struct hub_file *file;
    struct output *output;
};

static int write_block(void *context, const void *data, size_t size, struct pt_error *err)
{
    const struct arrival *arrival = context;
    const struct hub_fetch *fetch = arrival->fetch;

    if (check_staying(fetch, err) < 0 || output_write(arrival->output, data, size, err) < 0)
        return -1;

    int64_t written = output_size(arrival->output);

    reporter_progress(fetch->client.reporter, (fetch->done_bytes + written) >> 20,
                      fetch->total_bytes >> 20, "MiB");
    return written % SYNC_EVERY_BYTES < (int64_t)size ? output_sync(arrival->output, err) : 0;
}

static int copy(const struct hub_fetch *fetch, const struct hub_file *file, const char *source,
                const char *path, struct pt_error *err)
{
    struct arrival arrival = {fetch, file, output_create(path, err)};
    int result = -1;

    if (arrival.output != NULL && file_visit(source, write_block, &arrival, err) == 0)
        result = output_finish(arrival.output, err);

    output_destroy(arrival.output);
    return result;
}

static int receive_block(void *context, int64_t offset, const char *data, size_t size,
                         struct pt_error *err)
{
    const struct arrival *arrival = context;
    int64_t end = offset + (int64_t)size;
    int64_t new_bytes = end - output_size(arrival->output);

    if (end > arrival->file->size)
        return pt_give_up(err,
                          "%s: more came than the %" PRId64 " bytes that the hub lists; check "
                          "$HF_ENDPOINT and the proxy",
                          arrival->file->name, arrival->file->size);
    if (new_bytes <= 0)
        return 0;
    return write_block(context, data + size - new_bytes, (size_t)new_bytes, err);
}

/* A response that gives no length may be cut without an error, so this asks while more comes. */
static int download_rest(struct hub_fetch *fetch, const struct hub_file *file, const char *part,
                         struct pt_error *err)
{
    int64_t held = size_of(part);
    int64_t kept = held <= file->size ? larger(held, 0) : 0;
    struct arrival arrival = {fetch, file, output_continue(part, kept, err)};
    int result = arrival.output != NULL ? 0 : -1;

    for (int64_t asked = -1; result == 0 && asked < kept && kept < file->size;) {
        asked = kept;
        result = hub_remote_read(&fetch->client, &fetch->model, fetch->listing.commit, file->name,
                                 asked, receive_block, &arrival, err);
        kept = output_size(arrival.output);
    }

    if (result == 0)
        result = output_finish(arrival.output, err);
    output_destroy(arrival.output);
    return result;
}

/* The second round starts from nothing, since a crash may have spoilt what the first continued. */
static int download(struct hub_fetch *fetch, const struct hub_file *file, const char *path,
                    struct pt_error *err)
{
    char part[PATH_MAX];

    if (path_format(part, err, "%s/%s.part", fetch->folder, file->checksum) < 0)
        return -1;

    for (int round = 0; round < 2; round++) {
        if (download_rest(fetch, file, part, err) < 0)
            return -1;
        if (is_sound(fetch, file, part))
            return path_rename(part, path, err);
        if (check_staying(fetch, err) < 0 || path_remove(part, err) < 0)
            return -1;
    }
    return pt_give_up(err,
                      "%s: came twice without the size and checksum that %s lists; check "
                      "$HF_ENDPOINT and the proxy",
                      file->name, fetch->settings.host);
}

/* A cache that was copied without its links has lost the checksums too. */
static int take_on_trust(struct hub_fetch *fetch, struct hub_file *file, const char *cached,
                         struct pt_error *err)
{
    char hash[HUB_HASH_SIZE];

    if (hub_file_hash(hash, file, cached, fetch->client.reporter, err) < 0)
        return -1;

    memcpy(file->checksum, hash, sizeof hash);
    reporter_warn(fetch->client.reporter, "%s is not verified: the local cache has no checksum",
                  file->name);
    return 0;
}

static int obtain(struct hub_fetch *fetch, const struct hub_file *file, const char *cached,
                  const char *path, struct pt_error *err)
{
    bool is_cached = cached[0] != '\0';

    if (is_sound(fetch, file, path))
        return 0;
    if (is_cached && is_sound(fetch, file, cached))
        return copy(fetch, file, cached, path, err);
    if (check_staying(fetch, err) < 0)
        return -1;

    if (fetch->is_local) {
        if (is_cached)
            pt_reject(err, "%s, its %s, is damaged or unreadable; delete it", cached, file->name);
        else
            pt_reject(err, "%s lacks %s", fetch->cached, file->name);
        return hub_fetch_blame_cache(fetch, err);
    }

    if (is_cached)
        reporter_warn(fetch->client.reporter, "%s in the local cache is damaged or unreadable: %s",
                      file->name, cached);
    return download(fetch, file, path, err);
}

int hub_fetch_file(struct hub_fetch *fetch, struct hub_file *file, struct pt_error *err)
{
    char cached[PATH_MAX];
    char path[PATH_MAX];

    if (file->checksum[0] == '\0' && !fetch->is_local)
        return pt_give_up(err, "%s: %s lists no checksum for it; check $HF_ENDPOINT", file->name,
                          fetch->settings.host);
    if (path_format(path, err, "%s/%s", fetch->folder, file->name) < 0 ||
        hub_cache_find(cached, fetch->cached, fetch->listing.commit, file, err) < 0)
        return -1;

    if (file->checksum[0] == '\0' && cached[0] != '\0' &&
        take_on_trust(fetch, file, cached, err) < 0)
        return -1;
    if (obtain(fetch, file, cached, path, err) < 0)
        return -1;

    fetch->done_bytes += file->size;
    return 0;
}
