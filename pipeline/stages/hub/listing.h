/* pipeline/stages/hub/listing.h - the files at the top of one commit of a model, and how the hub
 * sums each of them up. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/reporter.h"

#define HUB_CONFIG_FILE "config.json"

/* SHA-256 in hexadecimal, and a NUL. */
#define HUB_HASH_SIZE 65

struct hub_model {
    const char *name;
    const char *revision;
};

struct hub_file {
    char name[NAME_MAX + 1];
    int64_t size;
    char checksum[HUB_HASH_SIZE]; /* "" if nobody says */
    bool is_git_blob;             /* git's hash of it, and not the SHA-256 of an LFS file */
};

struct hub_listing {
    char commit[HUB_HASH_SIZE];
    struct buffer files; /* of struct hub_file */
};

/* Refuses a name or revision that could not be the hub's. Both end up in addresses and paths. */
int hub_model_check(const struct hub_model *model, struct pt_error *err);
/* Whether text is a whole SHA-1 or SHA-256 hash, in lower case. */
bool hub_is_hash(const char *text);

/* Passes over a file in a folder, and a checksum that is NULL or no hash. */
int hub_listing_add(struct hub_listing *listing, const char *name, int64_t size,
                    const char *checksum, bool is_git_blob, struct pt_error *err);
size_t hub_listing_count(const struct hub_listing *listing);
struct hub_file *hub_listing_at(const struct hub_listing *listing, size_t index);
/* NULL if there is no such file. */
struct hub_file *hub_listing_find(const struct hub_listing *listing, const char *name);
/* Leaves it empty and ready. */
void hub_listing_free(struct hub_listing *listing);

/* Sums up what is at path as the file's checksum does, and with SHA-256 if it has none. Fails when
 * asked to leave. */
int hub_file_hash(char hash[HUB_HASH_SIZE], const struct hub_file *file, const char *path,
                  struct reporter *reporter, struct pt_error *err);
