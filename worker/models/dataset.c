#include "worker/models/dataset.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/permutation.h"
#include "base/random.h"
#include "pipeline/stages/clips/stored.h"
#include "pipeline/stages/outputs.h"
#include "shard/alignment.h"

static int check_aligned(const struct dataset_input *first, const struct dataset_input *other,
                         struct pt_error *err)
{
    if (shard_folders_check_aligned(first->folder, other->folder, err) == 0)
        return 0;
    if (err->kind != PT_BAD_INPUT)
        return -1;

    bool has_clips = clips_are_in(first->folder) || clips_are_in(other->folder);
    const char *remedy = has_clips
                             ? "set the tokenize stage's 'data' to this same extract_frames stage"
                             : "give both stages the same 'data' and 'data_options', and set "
                               "'augment' on both or on neither";

    return pt_reject(err, "inputs.%s and inputs.%s: %s; %s", first->name, other->name, err->text,
                     remedy);
}

int dataset_open(struct dataset *dataset, const char *const *names, const cJSON *folders,
                 const char *split, struct pt_error *err)
{
    for (; *names != NULL; names++) {
        assert(dataset->input_count < DATASET_MAX_INPUTS);

        struct dataset_input *input = &dataset->inputs[dataset->input_count++];

        input->name = *names;
        input->folder = json_member(folders, *names)->valuestring;
        input->is_training_split = strcmp(split, TRAINING_SPLIT) == 0;
        input->set = shard_set_open(input->folder, split, err);
        if (input->set == NULL)
            return pt_wrap(err, "inputs.%s", input->name);
        if (check_aligned(&dataset->inputs[0], input, err) < 0)
            return -1;
    }

    dataset->repeats = 1;
    dataset->samples = shard_set_samples(dataset->inputs[0].set);
    if (dataset->samples == 0)
        return pt_reject(err, "the split '%s' has no rows; check the data's files", split);
    return 0;
}

void dataset_close(struct dataset *dataset)
{
    for (int i = 0; i < dataset->input_count; i++)
        shard_set_close(dataset->inputs[i].set);
    free(dataset->kept);
    free(dataset->starts);
}

/* This draw decides every result, so it may never change. */
static int64_t *draw_subset(int64_t stored, int64_t count, struct pt_error *err)
{
    uint64_t key = random_purpose(0, "subset of the data");
    int64_t *kept = memory_allocate((size_t)count, sizeof *kept, err);

    for (int64_t sample = 0, found = 0; kept != NULL && found < count; sample++)
        if (permute(key, stored, sample) < count)
            kept[found++] = sample;
    return kept;
}

static int64_t stored_at(const struct dataset *dataset, int64_t place)
{
    return dataset->kept != NULL ? dataset->kept[place] : place;
}

int dataset_choose(struct dataset *dataset, int64_t count, int64_t repeats, struct pt_error *err)
{
    struct shard_bounds stored = shard_set_bounds(dataset->inputs[0].set);
    int64_t all = stored.starts[stored.shards];

    assert(count >= 1 && count <= all && repeats >= 1);
    free(dataset->kept);
    free(dataset->starts);
    dataset->kept = count < all ? draw_subset(all, count, err) : NULL;
    dataset->starts = memory_allocate((size_t)stored.shards + 1, sizeof *dataset->starts, err);
    if (dataset->starts == NULL || (count < all && dataset->kept == NULL))
        return -1;

    for (int64_t shard = 0, place = 0; shard <= stored.shards; shard++) {
        while (place < count && stored_at(dataset, place) < stored.starts[shard])
            place++;
        dataset->starts[shard] = place * repeats;
    }

    dataset->repeats = repeats;
    dataset->samples = count * repeats;
    return 0;
}

int64_t *dataset_find_stored(const struct dataset *dataset, const int64_t *samples, int64_t count,
                             struct pt_error *err)
{
    int64_t *stored = memory_allocate((size_t)count, sizeof *stored, err);

    for (int64_t i = 0; stored != NULL && i < count; i++)
        stored[i] = stored_at(dataset, samples[i] / dataset->repeats);
    return stored;
}

struct shard_bounds dataset_bounds(const struct dataset *dataset)
{
    struct shard_bounds bounds = shard_set_bounds(dataset->inputs[0].set);

    if (dataset->starts != NULL)
        bounds.starts = dataset->starts;
    return bounds;
}

cJSON *dataset_attributes(const struct dataset *dataset)
{
    cJSON *attributes = cJSON_CreateObject();

    for (int i = 0; i < dataset->input_count && attributes != NULL; i++) {
        const struct dataset_input *input = &dataset->inputs[i];

        cJSON_AddItemToObjectCS(attributes, input->name,
                                cJSON_Duplicate(shard_set_attributes(input->set), true));
    }
    return attributes;
}

int id_field_open(struct id_field *field, const struct dataset_input *input, const char *name,
                  int64_t id_limit, struct pt_error *err)
{
    *field = (struct id_field){input, shard_set_field(input->set, name, err), id_limit};
    return field->number < 0 ? pt_wrap(err, "inputs.%s", input->name) : 0;
}

static bool are_ids(const struct id_field *field, const char *bytes, uint32_t size)
{
    const int32_t *values = (const int32_t *)bytes;
    bool sound = size % sizeof *values == 0;

    for (size_t i = 0; sound && i < size / sizeof *values; i++)
        sound = values[i] >= 0 && values[i] < field->id_limit;
    return sound;
}

/* Fills ends [count] with the length that ids has after each list. */
static int append_lists(const struct id_field *field, const int64_t *samples, int64_t count,
                        struct buffer *ids, int32_t *ends, struct pt_error *err)
{
    uint32_t *sizes = (uint32_t *)ends;
    size_t start = ids->size;

    if (shard_set_read_many(field->input->set, samples, count, field->number, ids, sizes, err) < 0)
        return -1;
    if (ids->size / sizeof *ends > INT32_MAX)
        return pt_reject(err, "a batch has more than 2^31 ids; lower batch_size");

    for (int64_t i = 0; i < count; i++) {
        if (!are_ids(field, ids->data + start, sizes[i]))
            return pt_reject(err,
                             "%s: sample %" PRId64 " is not a list of ids below %" PRId64
                             "; rerun the stage that made it, with --force",
                             field->input->folder, samples[i], field->id_limit);

        start += sizes[i];
        ends[i] = (int32_t)(start / sizeof *ends);
    }
    return 0;
}

int id_field_append(const struct id_field *field, int64_t sample, struct buffer *ids,
                    struct pt_error *err)
{
    return append_lists(field, &sample, 1, ids, &(int32_t){0}, err);
}

int id_field_read(const struct id_field *field, const int64_t *samples, int64_t count,
                  struct buffer *offsets, struct buffer *ids, struct pt_error *err)
{
    int32_t *places = buffer_extend(offsets, (size_t)(count + 1) * sizeof *places);

    if (places == NULL)
        return buffer_check(offsets, err);

    places[0] = 0;
    return append_lists(field, samples, count, ids, places + 1, err);
}
