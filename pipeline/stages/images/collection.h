/* pipeline/stages/images/collection.h - samples that can be counted first, and read in any order.
 *
 * They are numbered from 0: those for training, then those of the data's own validation split. */
#pragma once

#include "pipeline/stages/images/settings.h"
#include "pipeline/stages/packing/files.h"

/* The most bytes in the file of a picture. */
#define MOST_PICTURE_BYTES (1 << 30)

struct raw_sample {
    char name[PATH_MAX]; /* for messages, from the data's folder on; set even if reading fails */
    struct buffer file;  /* as image/decode.h takes it */
    int64_t class;
};

struct collection {
    int64_t counts[WRITTEN_SPLITS];
    int64_t array_bytes; /* of a sample, if all are arrays */
    bool is_sequence;
    bool is_mixed; /* its own order is as good as any */
    bool channels_first;
    bool has_classes;
    struct buffer class_names; /* lines, or empty */
    size_t unlisted_bytes;     /* at the start of every name; a list of them leaves those out */

    /* Optional. Is told once, before any is read, which samples are going to be. Returns an enum
     * stage_outcome, or -1. */
    int (*prepare)(struct collection *collection, const bool *wanted, struct pt_error *err);
    /* Bad input means that this one sample is broken. */
    int (*read)(struct collection *collection, int64_t index, struct raw_sample *sample,
                struct pt_error *err);
    void (*destroy)(struct collection *collection);
};

/* What a collection is made from. All of it outlives the collection. */
struct collection_request {
    struct data_files *files;
    enum data_form form;
    const struct pack_settings *settings;
    const struct stage_job *job;
};

/* For images in folders and in archives. */
struct collection *collect_pictures(const struct collection_request *request, struct pt_error *err);
struct collection *collect_idx(const struct collection_request *request, struct pt_error *err);
struct collection *collect_arrays(const struct collection_request *request, struct pt_error *err);

/* Writes this rank's shards, and the manifest if no others are missing. Returns an enum
 * stage_outcome, or -1. */
int collection_pack(struct collection *collection, const struct collection_request *request,
                    struct pt_error *err);
