#include "pipeline/stages/images/webdataset.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/permutation.h"
#include "base/random.h"
#include "pipeline/stages/images/array_file.h"
#include "pipeline/stages/images/grouping.h"
#include "pipeline/stages/images/packer.h"
#include "pipeline/stages/packing/archive.h"
#include "pipeline/store.h"

#define USUAL_CLASS_FIELD "cls"
#define UNPACKED_FOLDER "unpacked"

struct indexing {
    const struct data_files *files;
    const struct pack_settings *settings;
    const struct stage_job *job;
    const char *class_field;
    bool sets_aside;
    bool has_seen_image;
    struct image_packer packer;

    /* The tar at hand. */
    int64_t file;
    char place[PATH_MAX]; /* of the link to it, or its unpacked copy, from the output */
    char path[PATH_MAX];  /* where it is read */
    bool is_unpacked;
    int descriptor;
    struct grouping grouping;
    struct buffer rows; /* int64_t: those of its samples that go into the shard at hand */
};

static int guess_axes(struct indexing *indexing, const struct archive_member *member,
                      struct pt_error *err)
{
    struct buffer start = {0};
    int result = archive_member_read(member, NPY_MOST_HEADER_BYTES, &start, err) < 0 ? -1 : 0;

    if (result == 0)
        indexing->packer.channels_first = array_starts_channels_first(&start);

    buffer_free(&start);
    return result;
}

static int peek_member(void *context, const struct archive_member *member, struct pt_error *err)
{
    struct indexing *indexing = context;

    if (!grouping_counts(member->name) || member->is_link)
        return 0;
    if (indexing->class_field == NULL && grouping_has_field(member->name, USUAL_CLASS_FIELD))
        indexing->class_field = USUAL_CLASS_FIELD;

    if (!indexing->has_seen_image &&
        grouping_has_field(member->name, indexing->settings->image_field)) {
        indexing->has_seen_image = true;
        if (guess_axes(indexing, member, err) < 0)
            return -1;
    }
    return indexing->has_seen_image && indexing->class_field != NULL ? ARCHIVE_ENOUGH : 0;
}

/* The first tar decides what the recipe leaves open, so that all ranks agree. */
static int survey(struct indexing *indexing, const struct collection_request *request,
                  struct pt_error *err)
{
    const struct pack_settings *settings = indexing->settings;
    const struct data_files *files = indexing->files;
    struct image_packer *packer = &indexing->packer;
    struct pack_layout *layout = &packer->shards.layout;
    char path[PATH_MAX];

    if (settings->most_samples.trn > 0 || settings->most_samples.val > 0)
        return pt_reject(err, "most_samples: does not apply to WebDataset shards; remove it, and "
                              "name fewer of them in 'data'");

    indexing->class_field = settings->class_field;
    if (data_files_path(path, files, 0, err) < 0 ||
        archive_visit(path, indexing->job->reporter, peek_member, indexing, err) < 0)
        return -1;

    indexing->sets_aside = files->training_count == files->count && settings->val > 0;
    packer->has_classes = indexing->class_field != NULL && indexing->class_field[0] != '\0';
    image_packer_set_up(packer, request);

    layout->shards[SPLIT_TRAINING] = files->training_count;
    layout->shards[SPLIT_VALIDATION] =
        indexing->sets_aside ? files->count : files->count - files->training_count;
    if (settings->axes != NULL)
        packer->channels_first = pack_settings_channels_first(settings);
    return 0;
}

/* Puts a link to the tar into the output, or else its unpacked copy. */
static int fetch_tar(struct indexing *indexing, const char *original, struct pt_error *err)
{
    int is_compressed = archive_is_compressed(original, err);
    char path[PATH_MAX];
    char folder[PATH_MAX];

    indexing->is_unpacked = is_compressed > 0;
    if (is_compressed < 0 ||
        path_format(indexing->place, err, "%s/%06" PRId64 ".tar",
                    is_compressed ? UNPACKED_FOLDER : STORE_BORROWED_FOLDER, indexing->file) < 0 ||
        path_format(path, err, "%s/%s", indexing->job->output, indexing->place) < 0)
        return -1;

    memcpy(indexing->path, is_compressed ? path : original, PATH_MAX);
    if (!is_compressed && pack_settings_resize(indexing->settings))
        return 0;

    path_parent(folder, path);
    if (folder_create(folder, err) < 0)
        return -1;
    if (is_compressed)
        return archive_decompress(original, path, indexing->job->reporter, err);
    return shard_link(path, original, err);
}

static int open_tar(struct indexing *indexing, struct pt_error *err)
{
    char original[PATH_MAX];

    if (data_files_path(original, indexing->files, indexing->file, err) < 0 ||
        fetch_tar(indexing, original, err) < 0)
        return -1;

    if (grouping_load(&indexing->grouping, indexing->path, indexing->settings->image_field,
                      indexing->job->reporter, err) < 0)
        return indexing->is_unpacked ? pt_wrap(err, "%s", original) : -1;

    indexing->descriptor = file_open(indexing->path, NULL, err);
    return indexing->descriptor < 0 ? -1 : 0;
}

static void close_tar(struct indexing *indexing)
{
    if (indexing->descriptor >= 0)
        close(indexing->descriptor);
    if (indexing->is_unpacked && pack_settings_resize(indexing->settings))
        path_remove_idle(indexing->path);

    indexing->descriptor = -1;
    indexing->is_unpacked = false;
    grouping_free(&indexing->grouping);
}

static int read_field(const struct indexing *indexing, struct grouped_sample sample,
                      const char *field, struct buffer *content, struct shard_member *result,
                      struct pt_error *err)
{
    const struct grouped_member *member = grouping_find(&indexing->grouping, sample, field, err);

    if (member == NULL)
        return -1;
    if (member->offset < 0 || member->size > UINT32_MAX)
        return pt_reject(err, "is a link, is not stored as plain bytes of a tar, or has 4 GiB; "
                              "write the shard again");

    void *data = buffer_extend(content, (size_t)member->size);

    if (buffer_check(content, err) < 0)
        return -1;

    *result = (struct shard_member){buffer_text(content), content->size, .offset = member->offset};
    return file_read_at(indexing->descriptor, indexing->path, data, content->size, member->offset,
                        err);
}

static int read_sample(void *context, int64_t index, struct pending_image *pending,
                       struct pt_error *err)
{
    const struct indexing *indexing = context;
    int64_t row = ((const int64_t *)indexing->rows.data)[index];
    struct grouped_sample sample = indexing->grouping.samples[row];

    pending->key = row;
    snprintf(pending->raw.name, sizeof pending->raw.name, "%s: sample %.*s",
             indexing->files->names[indexing->file], (int)sample.members->key_size,
             sample.members->name);

    if (read_field(indexing, sample, NULL, &pending->raw.file, &pending->image, err) < 0)
        return -1;

    reporter_bytes_moved(indexing->job->reporter, (int64_t)pending->image.size);
    if (!indexing->packer.has_classes)
        return 0;
    return read_field(indexing, sample, indexing->class_field, &pending->class_text,
                      &pending->class, err);
}

/* A tar's share is rounded up or down by chance, so that many small tars still give the right
 * share in all. That of the first is rounded up, so that there is always some. */
static enum data_split deal(const struct indexing *indexing, int64_t row)
{
    const struct pack_settings *settings = indexing->settings;
    int64_t rows = indexing->grouping.count;
    uint64_t key = random_purpose((uint64_t)settings->seed, "splits");
    double rounding = indexing->file > 0 ? random_uniform(key, (uint64_t)indexing->file) : 0.999;
    int64_t aside = (int64_t)((double)rows * settings->val + rounding);
    uint64_t order = random_derive(random_purpose(key, "order"), (uint64_t)indexing->file);

    return permute(order, rows, row) < aside ? SPLIT_VALIDATION : SPLIT_TRAINING;
}

static int index_shard(struct indexing *indexing, struct packed_shard shard, struct pt_error *err)
{
    const char *existing = pack_settings_resize(indexing->settings) ? NULL : indexing->place;
    struct buffer *rows = &indexing->rows;

    buffer_truncate(rows, 0);
    for (int64_t row = 0; row < indexing->grouping.count; row++)
        if (!indexing->sets_aside || deal(indexing, row) == shard.split)
            buffer_append(rows, &row, sizeof row);

    if (buffer_check(rows, err) < 0 ||
        packer_start(&indexing->packer.shards, shard, existing, err) < 0)
        return -1;

    struct span all = {0, (int64_t)(rows->size / sizeof(int64_t))};
    int outcome = image_packer_add(&indexing->packer, all, err);

    return outcome == STAGE_DONE ? packer_finish(&indexing->packer.shards, err) : outcome;
}

/* The shards that the tar at hand becomes. Returns how many. */
static int list_shards(const struct indexing *indexing, struct packed_shard shards[WRITTEN_SPLITS])
{
    int64_t file = indexing->file;

    if (data_files_split(indexing->files, file) == SPLIT_VALIDATION) {
        shards[0] = (struct packed_shard){SPLIT_VALIDATION, file - indexing->files->training_count};
        return 1;
    }

    shards[0] = (struct packed_shard){SPLIT_TRAINING, file};
    shards[1] = (struct packed_shard){SPLIT_VALIDATION, file};
    return indexing->sets_aside ? 2 : 1;
}

static int index_tar(struct indexing *indexing, struct pt_error *err)
{
    struct packed_shard shards[WRITTEN_SPLITS];
    int count = list_shards(indexing, shards);
    int outcome = STAGE_DONE;

    for (int i = 0; outcome == STAGE_DONE && i < count; i++) {
        int is_finished = packer_is_finished(&indexing->packer.shards, shards[i], err);

        if (is_finished > 0)
            continue;
        if (is_finished < 0 || (indexing->descriptor < 0 && open_tar(indexing, err) < 0))
            outcome = -1;
        else
            outcome = index_shard(indexing, shards[i], err);
    }

    close_tar(indexing);
    return outcome;
}

static int index_all(struct indexing *indexing, struct pt_error *err)
{
    const struct stage_job *job = indexing->job;
    int64_t count = indexing->files->count;
    int outcome = STAGE_DONE;

    reporter_phase(job->reporter, "indexing");
    for (int64_t file = job->rank; outcome == STAGE_DONE && file < count; file += job->ranks) {
        reporter_progress(job->reporter, file, count, "shards");
        indexing->file = file;
        outcome = index_tar(indexing, err);
    }

    if (outcome != STAGE_DONE)
        return outcome;

    reporter_progress(job->reporter, count, count, "shards");
    return summary_write(&indexing->packer.shards.layout, err);
}

int webdataset_pack(const struct collection_request *request, struct pt_error *err)
{
    struct indexing indexing = {
        .files = request->files,
        .settings = request->settings,
        .job = request->job,
        .packer = {.read = read_sample, .context = &indexing},
        .descriptor = -1,
    };

    if (data_files_divide(request->files, stage_teller(request->job), err) < 0)
        return -1;

    int outcome = survey(&indexing, request, err) < 0 ? -1 : index_all(&indexing, err);

    image_packer_free(&indexing.packer);
    buffer_free(&indexing.rows);
    return outcome;
}
