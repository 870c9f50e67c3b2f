#include "pipeline/stages/sharding.h"

#include <assert.h>

const struct shard_split *sharding_add(struct sharding *sharding, struct shard_split split)
{
    assert(sharding->split_count < SHARDING_MOST_SPLITS);

    sharding->rows += split.samples;
    sharding->splits[sharding->split_count] = split;
    return &sharding->splits[sharding->split_count++];
}

const struct shard_split *sharding_add_part(struct sharding *sharding,
                                            const struct corpus_split *part,
                                            const char *const *fields, int64_t shard_rows)
{
    return sharding_add(
        sharding, (struct shard_split){part->name, part->source, fields, part->rows, shard_rows});
}

int sharding_write(struct sharding *sharding, const struct shard_split *split, row_maker *make_row,
                   void *context, struct pt_error *err)
{
    const struct stage_job *job = sharding->job;
    struct shard_writer *writer =
        shard_writer_create(job->output, split, job->rank, job->ranks, err);
    int outcome = writer != NULL ? STAGE_DONE : -1;

    for (int64_t row = 0; outcome == STAGE_DONE && row < split->samples; row++) {
        struct shard_list lists[SHARDING_MOST_FIELDS];

        if (reporter_asked_to_leave(job->reporter))
            outcome = STAGE_LEFT;
        else if (make_row(context, row, shard_writer_wants(writer) ? lists : NULL, err) < 0 ||
                 shard_writer_add(writer, lists, err) < 0)
            outcome = -1;
        else
            reporter_progress(job->reporter, ++sharding->rows_done, sharding->rows, "rows");
    }

    shard_writer_destroy(writer);
    return outcome;
}

int sharding_write_part(struct sharding *sharding, const struct shard_split *split,
                        struct corpus *corpus, enum corpus_part part, row_maker *make_row,
                        void *context, struct pt_error *err)
{
    if (corpus_start(corpus, part, err) < 0)
        return -1;

    int outcome = sharding_write(sharding, split, make_row, context, err);

    return outcome == STAGE_DONE ? corpus_finish(corpus, err) : outcome;
}

int sharding_finish(const struct sharding *sharding, const struct attribute *attributes,
                    struct pt_error *err)
{
    cJSON *object = cJSON_CreateObject();

    for (; attributes->name != NULL; attributes++)
        if (!attributes->is_optional || attributes->value != 0)
            cJSON_AddNumberToObject(object, attributes->name, (double)attributes->value);

    int result = shard_manifest_save(sharding->job->output, sharding->splits, sharding->split_count,
                                     object, err);

    cJSON_Delete(object);
    return result;
}
