#include "pipeline/stages/images/collection.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/permutation.h"
#include "pipeline/stages/images/packer.h"
#include "pipeline/stages/splits.h"

#define USUAL_SHARD_SAMPLES 4096
#define USUAL_SHARD_BYTES (1 << 30)

/* Row r of a split is sample pool.first + place, for the place that start + r is shuffled to. */
struct selection {
    struct span pool;
    int64_t start;
    int64_t rows;
    bool is_shuffled;
    uint64_t key;
};

struct packing {
    struct collection *collection;
    const struct stage_job *job;
    struct selection selections[WRITTEN_SPLITS];
    int64_t shard_samples;

    struct image_packer packer;
    struct buffer shards; /* of struct packed_shard: those that this rank has yet to write */
    int64_t rows;
    int64_t rows_done;
};

static int64_t selected(const struct selection *selection, int64_t row)
{
    int64_t place = selection->start + row;

    if (selection->is_shuffled)
        place = permute(selection->key, selection->pool.count, place);
    return selection->pool.first + place;
}

/* Files come sorted by class, and training mixes only some shards at a time. So they are shuffled
 * here already. */
static int select_rows(struct packing *packing, const struct pack_settings *settings,
                       struct pt_error *err)
{
    const struct collection *collection = packing->collection;
    struct selection *training = &packing->selections[SPLIT_TRAINING];
    struct selection *validation = &packing->selections[SPLIT_VALIDATION];
    int64_t count = collection->counts[SPLIT_TRAINING];
    int64_t own = collection->counts[SPLIT_VALIDATION];
    struct dealing dealing;

    if (dealing_plan(&dealing, count, settings->seed, own > 0 ? 0 : settings->val, 0, err) < 0)
        return pt_reject(err,
                         "%s: has too few samples (%" PRId64
                         ") to set some aside and train on others; add more, or lower 'val'",
                         settings->data, count);

    int64_t aside = dealing.counts[SPLIT_VALIDATION];
    bool is_shuffled = !collection->is_sequence && (aside > 0 || !collection->is_mixed);

    *training = (struct selection){{0, count}, 0, count - aside, is_shuffled, dealing.key};
    *validation = (struct selection){{0, count}, count - aside, aside, is_shuffled, dealing.key};
    if (own > 0)
        *validation = (struct selection){{count, own}, 0, own, is_shuffled, dealing.key};

    training->rows = most_samples_limit(&settings->most_samples, SPLIT_TRAINING, training->rows);
    validation->rows =
        most_samples_limit(&settings->most_samples, SPLIT_VALIDATION, validation->rows);
    return 0;
}

static int64_t choose_shard_samples(const struct collection *collection,
                                    const struct pack_settings *settings)
{
    int64_t fitting = USUAL_SHARD_BYTES / larger(collection->array_bytes, 1);

    if (settings->shard_samples > 0)
        return settings->shard_samples;
    return larger(smaller(fitting, USUAL_SHARD_SAMPLES), 1);
}

static struct span rows_of(const struct packing *packing, struct packed_shard shard)
{
    return span_block(packing->selections[shard.split].rows, packing->shard_samples, shard.number);
}

static struct packed_shard shard_at(const struct packing *packing, size_t index)
{
    return ((const struct packed_shard *)(const void *)packing->shards.data)[index];
}

static size_t count_shards(const struct packing *packing)
{
    return packing->shards.size / sizeof(struct packed_shard);
}

static int find_work(struct packing *packing, struct pt_error *err)
{
    struct packer *packer = &packing->packer.shards;

    for (int split = 0; split < WRITTEN_SPLITS; split++)
        packer->layout.shards[split] =
            divide_up(packing->selections[split].rows, packing->shard_samples);
    if (packer_find_work(packer, &packing->shards, err) < 0)
        return -1;

    for (size_t i = 0; i < count_shards(packing); i++)
        packing->rows += rows_of(packing, shard_at(packing, i)).count;
    return 0;
}

static int prepare(const struct packing *packing, struct pt_error *err)
{
    struct collection *collection = packing->collection;

    if (collection->prepare == NULL)
        return STAGE_DONE;

    int64_t count = collection->counts[SPLIT_TRAINING] + collection->counts[SPLIT_VALIDATION];
    bool *wanted = memory_allocate((size_t)count, sizeof *wanted, err);

    if (wanted == NULL)
        return -1;

    for (size_t i = 0; i < count_shards(packing); i++) {
        struct packed_shard shard = shard_at(packing, i);
        struct span rows = rows_of(packing, shard);

        for (int64_t row = rows.first; row < rows.first + rows.count; row++)
            wanted[selected(&packing->selections[shard.split], row)] = true;
    }

    int outcome = collection->prepare(collection, wanted, err);

    free(wanted);
    return outcome;
}

static int read_row(void *context, int64_t row, struct pending_image *sample, struct pt_error *err)
{
    struct packing *packing = context;
    struct collection *collection = packing->collection;
    const struct selection *selection = &packing->selections[packing->packer.shards.shard.split];
    const struct buffer *file = &sample->raw.file;
    struct buffer *class = &sample->class_text;

    reporter_progress(packing->job->reporter, ++packing->rows_done, packing->rows, "images");
    if (collection->read(collection, selected(selection, row), &sample->raw, err) < 0)
        return -1;

    buffer_print(class, "%" PRId64, sample->raw.class);
    sample->key = row;
    sample->image = (struct shard_member){.data = buffer_text(file), .size = file->size};
    sample->class = (struct shard_member){.data = buffer_text(class), .size = class->size};
    return buffer_check(class, err);
}

static int pack_shard(struct packing *packing, struct packed_shard shard, struct pt_error *err)
{
    if (packer_start(&packing->packer.shards, shard, NULL, err) < 0)
        return -1;

    int outcome = image_packer_add(&packing->packer, rows_of(packing, shard), err);

    return outcome == STAGE_DONE ? packer_finish(&packing->packer.shards, err) : outcome;
}

static int pack(struct packing *packing, const struct pack_settings *settings, struct pt_error *err)
{
    if (select_rows(packing, settings, err) < 0 || find_work(packing, err) < 0)
        return -1;

    int outcome = prepare(packing, err);

    reporter_phase(packing->job->reporter, "packing");
    for (size_t i = 0; outcome == STAGE_DONE && i < count_shards(packing); i++)
        outcome = pack_shard(packing, shard_at(packing, i), err);

    return outcome == STAGE_DONE ? summary_write(&packing->packer.shards.layout, err) : outcome;
}

int collection_pack(struct collection *collection, const struct collection_request *request,
                    struct pt_error *err)
{
    struct packing packing = {
        .collection = collection,
        .job = request->job,
        .shard_samples = choose_shard_samples(collection, request->settings),
        .packer =
            {
                .unlisted_bytes = collection->unlisted_bytes,
                .is_sequence = collection->is_sequence,
                .channels_first = collection->channels_first,
                .has_classes = collection->has_classes,
                .class_names = &collection->class_names,
                .read = read_row,
                .context = &packing,
            },
    };

    image_packer_set_up(&packing.packer, request);

    int outcome = pack(&packing, request->settings, err);

    image_packer_free(&packing.packer);
    buffer_free(&packing.shards);
    return outcome;
}
