#include "pipeline/stages/hub/listing.h"

#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
    SHA1_DIGITS = 2 * SHA1_DIGEST_SIZE,
    SHA256_DIGITS = 2 * SHA256_DIGEST_SIZE,
    LONGEST_NAME_PART = 96,
    LONGEST_REVISION = 200,
};

/* The end of the owner's or the model's name that starts text, or NULL if none does. */
static const char *skip_name_part(const char *text)
{
    size_t size = strspn(text, NAME_LETTERS);

    return size > 0 && size <= LONGEST_NAME_PART && text[0] != '.' ? text + size : NULL;
}

int hub_model_check(const struct hub_model *model, struct pt_error *err)
{
    const char *end = skip_name_part(model->name);
    const char *revision = model->revision;

    if (end != NULL && *end == '/')
        end = skip_name_part(end + 1);
    if (end == NULL || *end != '\0')
        return pt_reject(err,
                         "name: '%s' is not a model's name on the hub, such as "
                         "distilbert/distilbert-base-uncased; a folder needs no stage, so give its "
                         "path where the model is used",
                         model->name);

    if (revision[0] == '\0' || strchr("./", revision[0]) != NULL ||
        strstr(revision, "..") != NULL || strlen(revision) > LONGEST_REVISION)
        return pt_reject(err, "revision: '%s' is not a branch, a tag or a commit", revision);
    return 0;
}

bool hub_is_hash(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");

    return text[digits] == '\0' && (digits == SHA1_DIGITS || digits == SHA256_DIGITS);
}

int hub_listing_add(struct hub_listing *listing, const char *name, int64_t size,
                    const char *checksum, bool is_git_blob, struct pt_error *err)
{
    struct hub_file file = {.size = size};

    if (strchr(name, '/') != NULL || strlen(name) >= sizeof file.name)
        return 0;

    snprintf(file.name, sizeof file.name, "%s", name);
    if (checksum != NULL && hub_is_hash(checksum)) {
        snprintf(file.checksum, sizeof file.checksum, "%s", checksum);
        file.is_git_blob = is_git_blob;
    }

    buffer_append(&listing->files, &file, sizeof file);
    return buffer_check(&listing->files, err);
}

size_t hub_listing_count(const struct hub_listing *listing)
{
    return listing->files.size / sizeof(struct hub_file);
}

struct hub_file *hub_listing_at(const struct hub_listing *listing, size_t index)
{
    return (struct hub_file *)listing->files.data + index;
}

struct hub_file *hub_listing_find(const struct hub_listing *listing, const char *name)
{
    for (size_t i = 0; i < hub_listing_count(listing); i++) {
        if (strcmp(hub_listing_at(listing, i)->name, name) == 0)
            return hub_listing_at(listing, i);
    }
    return NULL;
}

void hub_listing_free(struct hub_listing *listing)
{
    buffer_free(&listing->files);
    listing->commit[0] = '\0';
}

struct hashing {
    const struct nettle_hash *algorithm;
    struct reporter *reporter;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
};

static int hash_block(void *context, const void *data, size_t size, struct pt_error *err)
{
    struct hashing *hashing = context;

    hashing->algorithm->update(&hashing->state, size, data);
    reporter_bytes_moved(hashing->reporter, (int64_t)size);
    return reporter_asked_to_leave(hashing->reporter) ? pt_fail(err, "asked to leave") : 0;
}

int hub_file_hash(char hash[HUB_HASH_SIZE], const struct hub_file *file, const char *path,
                  struct reporter *reporter, struct pt_error *err)
{
    const struct nettle_hash *algorithm =
        strlen(file->checksum) == SHA1_DIGITS ? &nettle_sha1 : &nettle_sha256;
    struct hashing hashing = {.algorithm = algorithm, .reporter = reporter};
    uint8_t digest[SHA256_DIGEST_SIZE];
    char header[32];

    algorithm->init(&hashing.state);
    /* Git hashes a header, with its NUL, before the content. */
    snprintf(header, sizeof header, "blob %" PRId64, file->size);
    if (file->is_git_blob)
        algorithm->update(&hashing.state, strlen(header) + 1, (const uint8_t *)header);
    if (file_visit(path, hash_block, &hashing, err) < 0)
        return -1;

    algorithm->digest(&hashing.state, algorithm->digest_size, digest);
    memset(hash, 0, HUB_HASH_SIZE);
    base16_encode_update(hash, algorithm->digest_size, digest);
    return 0;
}
