/* pipeline/stages/images/summary.h - the manifest of shards of images, from their tallies. */
#pragma once

#include "pipeline/stages/images/files.h"
#include "shard/index.h"

#define SKIPPED_FILE "skipped.txt"

/* What every rank knows of the whole output before any of it is written. */
struct pack_layout {
    const struct stage_job *job;
    const struct pack_settings *settings;
    const struct data_files *files;

    int64_t shards[IMAGE_SPLITS];
    bool is_sequence;
    bool channels_first;
    bool has_classes;
    const struct buffer *class_names; /* lines; may be NULL or empty */
};

struct packed_shard {
    enum image_split split;
    int64_t number;
};

/* Its count of samples is left at 0. */
struct shard_identity summary_identify(const struct pack_layout *layout, struct packed_shard shard);
int summary_tally_path(char path[PATH_MAX], const struct pack_layout *layout,
                       struct packed_shard shard, struct pt_error *err);

/* Does nothing while some tally is missing. Every rank calls this after its own last shard, so the
 * slowest finds them all, and none has to wait. */
int summary_write(const struct pack_layout *layout, struct pt_error *err);
