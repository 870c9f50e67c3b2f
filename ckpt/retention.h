/* ckpt/retention.h - which checkpoints are worth keeping, and why. Only for ckpt/. */
#pragma once

#include "base/buffer.h"
#include "ckpt/manifest.h"

struct standing {
    int64_t step;
    bool is_known; /* whether its manifest could be read; if not, all below is zero */
    struct summary summary;
    bool is_recent; /* among the last `keep` that are known, by the newest one's `keep` */
    bool is_best;   /* according to a recent one */
};

/* Appends a struct standing for each checkpoint in root up to a step, newest first. */
int retention_survey(const char *root, int64_t at_most, struct buffer *standings,
                     struct pt_error *err);

/* One that is not known stays too: it may be a milestone on a disk that is having a bad moment. */
bool retention_keeps(const struct standing *standing);
