#include "ckpt/writer.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/thread.h"
#include "ckpt/frozen.h"
#include "ckpt/layout.h"
#include "ckpt/manifest.h"
#include "ckpt/share.h"

/* While the writer is busy, all but is_busy, thread and has_ended belong to its thread. */
struct ckpt_writer {
    struct ckpt_writer_settings settings;
    char output[PATH_MAX];

    struct buffer parts; /* of struct part; those past part_count only keep their room */
    size_t part_count;
    struct frozen_values frozen;
    int64_t step;
    cJSON *receipt;
    char log[PATH_MAX]; /* "" for none */
    int (*await_values)(void *context, struct pt_error *err);
    void *context;

    bool is_busy;
    pthread_t thread;
    atomic_bool has_ended;
    int result;
    struct pt_error error;
};

static struct part *parts_of(const struct ckpt_writer *writer)
{
    return (void *)writer->parts.data;
}

struct ckpt_writer *ckpt_writer_create(const struct ckpt_writer_settings *settings,
                                       struct pt_error *err)
{
    assert(settings->keep >= 1);

    struct ckpt_writer *writer = memory_allocate(1, sizeof *writer, err);

    if (writer == NULL || path_format(writer->output, err, "%s", settings->output) < 0 ||
        path_format(writer->frozen.stock, err, LAYOUT_PENDING, settings->output, settings->attempt,
                    INT64_C(0)) < 0) {
        free(writer);
        return NULL;
    }

    writer->settings = *settings;
    writer->settings.output = writer->output;
    writer->frozen.rank = settings->rank;
    return writer;
}

void ckpt_writer_destroy(struct ckpt_writer *writer)
{
    struct pt_error ignored;

    if (writer == NULL)
        return;

    ckpt_writer_wait(writer, &ignored);
    parts_free(&writer->parts);
    frozen_values_free(&writer->frozen);
    cJSON_Delete(writer->receipt);
    free(writer);
}

int ckpt_writer_wait(struct ckpt_writer *writer, struct pt_error *err)
{
    if (!writer->is_busy)
        return 0;

    pthread_join(writer->thread, NULL);
    writer->is_busy = false;
    writer->part_count = 0;

    if (writer->result == 0)
        return 0;

    *err = writer->error;
    return pt_wrap(err, "cannot save the checkpoint of step %" PRId64, writer->step);
}

int ckpt_writer_poll(struct ckpt_writer *writer, struct pt_error *err)
{
    if (writer->is_busy && !atomic_load(&writer->has_ended))
        return 1;
    return ckpt_writer_wait(writer, err);
}

static float *allocate_room(int64_t count, struct pt_error *err)
{
    size_t size = (size_t)round_up(count * (int64_t)sizeof(float), PAGE_BYTES);
    float *room = memory_allocate_pages(size);

    if (room == NULL)
        pt_fail(err, "out of memory: cannot allocate %zu MiB for a checkpoint", size >> 20);
    return room;
}

/* It keeps the room of the part that stood there before. */
static struct part *put_part(struct buffer *parts, size_t index, const char *name,
                             const struct shape *shape, struct span elements, struct pt_error *err)
{
    if (shape_check_span(shape, elements, err) < 0) {
        pt_wrap(err, "tensor '%s'", name);
        return NULL;
    }

    if (index == parts->size / sizeof(struct part))
        buffer_append(parts, &(struct part){0}, sizeof(struct part));
    if (buffer_check(parts, err) < 0)
        return NULL;

    struct part *part = (struct part *)parts->data + index;

    free(part->tensor);
    part->tensor = memory_copy_string(name, err);
    part->shape = *shape;
    part->elements = elements;
    return part->tensor != NULL ? part : NULL;
}

/* A trainer adds the same parts to every save, so after the first the room fits. */
static float *give_room(struct part *part, struct pt_error *err)
{
    if (part->room == NULL || part->capacity < part->elements.count) {
        free(part->room);
        part->room = allocate_room(part->elements.count, err);
        part->capacity = part->room != NULL ? part->elements.count : 0;
    }

    part->values = part->room;
    return part->room;
}

float *ckpt_writer_add(struct ckpt_writer *writer, const char *name, const struct shape *shape,
                       struct span elements, struct pt_error *err)
{
    assert(!writer->is_busy);

    struct part *part = put_part(&writer->parts, writer->part_count, name, shape, elements, err);

    if (part == NULL || give_room(part, err) == NULL)
        return NULL;

    writer->part_count++;
    return part->room;
}

int ckpt_writer_lend(struct ckpt_writer *writer, const char *name, const struct shape *shape,
                     struct span elements, const float *values, struct pt_error *err)
{
    assert(!writer->is_busy);

    struct part *part = put_part(&writer->parts, writer->part_count, name, shape, elements, err);

    if (part == NULL)
        return -1;

    part->values = values;
    writer->part_count++;
    return 0;
}

static struct part *put_frozen_part(struct ckpt_writer *writer, const char *name,
                                    const struct shape *shape, struct span elements,
                                    struct pt_error *err)
{
    struct buffer *parts = &writer->frozen.parts;

    assert(!writer->is_busy && writer->frozen.description == NULL);
    return put_part(parts, parts->size / sizeof(struct part), name, shape, elements, err);
}

float *ckpt_writer_add_frozen(struct ckpt_writer *writer, const char *name,
                              const struct shape *shape, struct span elements, struct pt_error *err)
{
    struct part *part = put_frozen_part(writer, name, shape, elements, err);

    return part != NULL ? give_room(part, err) : NULL;
}

int ckpt_writer_lend_frozen(struct ckpt_writer *writer, const char *name, const struct shape *shape,
                            struct span elements, const float *values, struct pt_error *err)
{
    struct part *part = put_frozen_part(writer, name, shape, elements, err);

    if (part == NULL)
        return -1;

    part->values = values;
    return 0;
}

static int start_thread(struct ckpt_writer *writer, void *(*run)(void *), struct pt_error *err)
{
    writer->result = 0;
    atomic_store(&writer->has_ended, false);

    writer->is_busy = thread_start(&writer->thread, run, writer, "saves", err) == 0;
    return writer->is_busy ? 0 : -1;
}

static void *touch_rooms(void *context)
{
    struct ckpt_writer *writer = context;

    for (size_t i = 0; i < writer->part_count; i++) {
        const struct part *part = &parts_of(writer)[i];

        for (int64_t at = 0; at < part->capacity; at += PAGE_BYTES / sizeof(float))
            part->room[at] = 0;
    }

    atomic_store(&writer->has_ended, true);
    return NULL;
}

int ckpt_writer_prepare(struct ckpt_writer *writer, struct pt_error *err)
{
    assert(!writer->is_busy);

    return start_thread(writer, touch_rooms, err);
}

static int write_files(struct ckpt_writer *writer, struct pt_error *err)
{
    int attempt = writer->settings.attempt;
    int rank = writer->settings.rank;
    char folder[PATH_MAX];
    char values[PATH_MAX];
    char receipt[PATH_MAX];

    if (path_format(folder, err, LAYOUT_PENDING, writer->output, attempt, writer->step) < 0 ||
        path_format(values, err, LAYOUT_VALUES, folder, rank) < 0 ||
        path_format(receipt, err, LAYOUT_RECEIPT, folder, rank) < 0)
        return -1;

    struct reporter *reporter = writer->settings.reporter;
    cJSON *share = cJSON_AddObjectToObject(writer->receipt, "share");

    if (folder_create(folder, err) < 0 ||
        share_write(values, parts_of(writer), writer->part_count, reporter, share, err) < 0 ||
        frozen_values_save(&writer->frozen, folder, reporter, share, err) < 0)
        return -1;
    if (writer->log[0] != '\0' && file_sync(writer->log, err) < 0)
        return -1;
    return json_save(receipt, writer->receipt, err);
}

static void *run_save(void *context)
{
    struct ckpt_writer *writer = context;

    if (writer->await_values != NULL)
        writer->result = writer->await_values(writer->context, &writer->error);
    if (writer->result == 0)
        writer->result = write_files(writer, &writer->error);
    if (writer->result == 0)
        reporter_saved(writer->settings.reporter, writer->step);

    atomic_store(&writer->has_ended, true);
    return NULL;
}

/* What goes into the manifest as it is. */
static void add_summary(cJSON *receipt, int64_t keep, const struct ckpt_save *save)
{
    cJSON *summary = cJSON_AddObjectToObject(receipt, "summary");

    if (summary == NULL)
        return;

    cJSON_AddNumberToObject(summary, "keep", (double)keep);
    cJSON_AddBoolToObject(summary, "milestone", save->milestone);
    cJSON_AddNumberToObject(summary, "best_step", (double)save->best_step);
    cJSON_AddItemToObjectCS(summary, "state", cJSON_Duplicate(save->state, true));
}

int ckpt_writer_start(struct ckpt_writer *writer, const struct ckpt_save *save,
                      struct pt_error *err)
{
    assert(!writer->is_busy);

    cJSON_Delete(writer->receipt);
    writer->receipt = json_create_document(RECEIPT_FORMAT, MANIFEST_VERSION);
    writer->step = save->step;
    writer->await_values = save->await_values;
    writer->context = save->context;

    if (writer->settings.rank == 0)
        add_summary(writer->receipt, writer->settings.keep, save);

    if (json_check_memory(err) < 0 ||
        path_format(writer->log, err, "%s", save->log != NULL ? save->log : "") < 0)
        return -1;
    return start_thread(writer, run_save, err);
}
