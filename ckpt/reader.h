/* ckpt/reader.h - read any part of any tensor from a checkpoint, whoever wrote it.
 *
 * An error is PT_BAD_INPUT exactly when the checkpoint is damaged: a file is changed, cut, missing
 * or unreadable, and an older checkpoint may serve. A sound one that does not fit is PT_TOO_NEW by
 * its version, or PT_LASTING by its tensors. */
#pragma once

#include "base/json.h"
#include "base/number.h"
#include "ckpt/shape.h"

/* The newest committed step that is no later than at_most; 0 when there is none, -1 on error. */
int64_t ckpt_newest_step(const char *output, int64_t at_most, struct pt_error *err);

struct ckpt_reader;

struct ckpt_reader *ckpt_reader_open(const char *output, int64_t step, struct pt_error *err);
/* One checkpoint's own folder, wherever it has been copied. */
bool ckpt_is_checkpoint(const char *folder);
struct ckpt_reader *ckpt_reader_open_folder(const char *folder, struct pt_error *err);
/* Accepts NULL. */
void ckpt_reader_close(struct ckpt_reader *reader);

/* What rank 0 gave to ckpt_writer_start. */
const cJSON *ckpt_reader_state(const struct ckpt_reader *reader);

/* Some elements of a tensor, counted in row-major order. */
struct ckpt_request {
    const char *name;
    const struct shape *shape;
    struct span elements;
    bool others_want_it; /* then it goes through the page cache, for the machine's other ranks */

    /* Gets them in order, a verified piece at a time. values lasts for the call. */
    void (*take)(void *context, struct span elements, const float *values);
    void *context;
};

/* Damage is named by tensor, file and offset. */
int ckpt_reader_read(struct ckpt_reader *reader, const struct ckpt_request *request,
                     struct pt_error *err);
