#include "pipeline/stages/hub/remote.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"

enum {
    LARGEST_PAGE_BYTES = 16 << 20,
    MOST_PAGES = 100, /* of a thousand files each */
};

static void append_escaped(struct buffer *path, const char *text)
{
    for (const unsigned char *letter = (const unsigned char *)text; *letter != '\0'; letter++) {
        bool is_plain = (*letter < 0x80 && isalnum(*letter)) || strchr("-._~", *letter) != NULL;

        buffer_print(path, is_plain ? "%c" : "%%%02X", *letter);
    }
}

static int ask_for_file(struct hub_client *client, const struct hub_model *model,
                        const char *revision, const char *name, struct http_request request,
                        struct pt_error *err)
{
    struct buffer path = {0};

    buffer_print(&path, "/%s/resolve/", model->name);
    append_escaped(&path, revision);
    buffer_print(&path, "/");
    append_escaped(&path, name);

    int result = buffer_check(&path, err);

    if (result == 0)
        result = hub_client_ask(client, path.data, request, HUB_RESUME, err);
    buffer_free(&path);
    return result;
}

int hub_remote_read(struct hub_client *client, const struct hub_model *model, const char *commit,
                    const char *name, int64_t first_byte, http_receiver *receive, void *context,
                    struct pt_error *err)
{
    struct http_request request = {first_byte, client->settings->download_timeout, receive,
                                   context};

    return ask_for_file(client, model, commit, name, request, err);
}

/* Asking for a file also shows whether we may read the model: anyone may list a gated one. */
static int find_commit(struct hub_client *client, const struct hub_model *model,
                       struct hub_listing *listing, struct pt_error *err)
{
    const char *host = client->settings->host;
    struct http_request request = {.timeout = client->settings->answer_timeout};

    if (ask_for_file(client, model, model->revision, HUB_CONFIG_FILE, request, err) < 0)
        return -1;

    const char *commit = http_header(client->http, HUB_COMMIT_HEADER);

    if (!hub_is_hash(commit))
        return pt_give_up(err,
                          "%s names no commit, so it is not a model hub; check $HF_ENDPOINT and "
                          "the proxy",
                          host);
    if (hub_is_hash(model->revision) && strcmp(commit, model->revision) != 0)
        return pt_reject(err, "%s offers the commit %s instead; check $HF_ENDPOINT", host, commit);

    snprintf(listing->commit, sizeof listing->commit, "%s", commit);
    return 0;
}

static int receive_page(void *context, int64_t offset, const char *data, size_t size,
                        struct pt_error *err)
{
    struct buffer *page = context;

    if (offset > LARGEST_PAGE_BYTES)
        return pt_give_up(err, "the list of its files has no end; check $HF_ENDPOINT");

    buffer_truncate(page, (size_t)offset);
    buffer_append(page, data, size);
    return buffer_check(page, err);
}

static int add_entry(struct hub_listing *listing, const cJSON *entry, struct pt_error *err)
{
    const cJSON *lfs = json_member(entry, "lfs");
    const cJSON *content = cJSON_IsObject(lfs) ? lfs : entry;
    const char *type = json_get_string(entry, "type", err);
    const char *name = type != NULL ? json_get_string(entry, "path", err) : NULL;
    int64_t size;

    if (name == NULL)
        return -1;
    if (strcmp(type, "file") != 0)
        return 0;
    if (json_get_integer(content, "size", 0, INT64_C(1) << 50, &size, err) < 0)
        return pt_wrap(err, "%s", name);
    return hub_listing_add(listing, name, size, cJSON_GetStringValue(json_member(content, "oid")),
                           content == entry, err);
}

static int add_page(struct hub_listing *listing, const struct buffer *page, struct pt_error *err)
{
    cJSON *entries = json_parse(buffer_text(page), page->size, "text", err);
    int result = entries != NULL ? 0 : -1;

    if (result == 0 && !cJSON_IsArray(entries))
        result = pt_fail(err, "it is no array");
    for (int i = 0; result == 0 && i < cJSON_GetArraySize(entries); i++)
        result = add_entry(listing, cJSON_GetArrayItem(entries, i), err);

    cJSON_Delete(entries);
    if (result == 0)
        return 0;

    err->kind = PT_LASTING;
    return pt_wrap(err, "the hub's list of its files makes no sense");
}

/* Appends the query of 'Link: <address?query>; rel="next"', and returns whether there is one. The
 * address itself is no use, since a mirror passes on the public hub's. */
static bool append_next_query(struct buffer *path, const char *link)
{
    const char *relation = strstr(link, "rel=\"next\"");
    const char *start = relation != NULL ? memrchr(link, '<', (size_t)(relation - link)) : NULL;
    const char *query = start != NULL ? start + strcspn(start, "?>") : "";

    if (query[0] != '?')
        return false;

    buffer_print(path, "%.*s", (int)strcspn(query, ">"), query);
    return true;
}

static int list_files(struct hub_client *client, const struct hub_model *model,
                      struct hub_listing *listing, struct pt_error *err)
{
    struct buffer path = {0};
    struct buffer page = {0};
    struct http_request request = {0, client->settings->answer_timeout, receive_page, &page};
    int pages = 0;
    int result = 0;

    buffer_print(&path, "/api/models/%s/tree/%s", model->name, listing->commit);

    size_t size_without_query = path.size;

    do {
        if (++pages > MOST_PAGES)
            result = pt_give_up(err, "the list of its files has no end; check $HF_ENDPOINT");
        else if (buffer_check(&path, err) < 0 ||
                 hub_client_ask(client, path.data, request, HUB_RESTART, err) < 0)
            result = -1;
        else
            result = add_page(listing, &page, err);

        buffer_truncate(&path, size_without_query);
        buffer_truncate(&page, 0);
    } while (result == 0 && append_next_query(&path, http_header(client->http, "Link")));

    buffer_free(&path);
    buffer_free(&page);
    return result;
}

int hub_remote_list(struct hub_client *client, const struct hub_model *model,
                    struct hub_listing *listing, struct pt_error *err)
{
    if (find_commit(client, model, listing, err) < 0)
        return -1;
    return list_files(client, model, listing, err);
}
