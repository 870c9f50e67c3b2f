#include "pipeline/stages/images/summary.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "base/output.h"
#include "pipeline/stages/images/tally.h"
#include "pipeline/stages/outputs.h"
#include "shard/manifest.h"

static const char *const split_names[IMAGE_SPLITS] = {TRAINING_SPLIT, VALIDATION_SPLIT};

struct summary {
    const struct pack_layout *layout;
    struct tally all;
    struct tally splits[IMAGE_SPLITS];
    struct buffer lengths[IMAGE_SPLITS]; /* of int64_t: the samples in each shard */
};

struct shard_identity summary_identify(const struct pack_layout *layout, struct packed_shard shard)
{
    return (struct shard_identity){layout->job->output, split_names[shard.split], shard.number,
                                   .fields = layout->has_classes ? 2 : 1};
}

int summary_tally_path(char path[PATH_MAX], const struct pack_layout *layout,
                       struct packed_shard shard, struct pt_error *err)
{
    struct shard_identity identity = summary_identify(layout, shard);

    return shard_path(path, &identity, "json", err);
}

static int add_tally(struct summary *summary, struct packed_shard shard, const struct tally *tally,
                     struct pt_error *err)
{
    struct buffer *lengths = &summary->lengths[shard.split];

    if (tally_add(&summary->all, tally, err) < 0 ||
        tally_add(&summary->splits[shard.split], tally, err) < 0)
        return pt_wrap(err, "%s: shard %" PRId64 " of split '%s'", summary->layout->settings->data,
                       shard.number, split_names[shard.split]);

    buffer_append(lengths, &tally->samples, sizeof tally->samples);
    return buffer_check(lengths, err);
}

/* Returns 1, or 0 for a tally that is missing or damaged, which its own rank has yet to write. */
static int gather_shard(struct summary *summary, struct packed_shard shard, struct pt_error *err)
{
    struct tally tally = {0};
    char path[PATH_MAX];
    int result;

    if (summary_tally_path(path, summary->layout, shard, err) < 0)
        return -1;

    if (tally_load(&tally, path, err) < 0)
        result = err->kind == PT_BAD_INPUT ? 0 : -1;
    else
        result = add_tally(summary, shard, &tally, err) < 0 ? -1 : 1;

    tally_free(&tally);
    reporter_bytes_moved(summary->layout->job->reporter, 1);
    return result;
}

static int gather(struct summary *summary, struct pt_error *err)
{
    int result = 1;

    for (int split = 0; split < IMAGE_SPLITS; split++)
        for (int64_t number = 0; result > 0 && number < summary->layout->shards[split]; number++)
            result = gather_shard(summary, (struct packed_shard){split, number}, err);
    return result;
}

static int check_counts(const struct summary *summary, struct pt_error *err)
{
    const struct pack_settings *settings = summary->layout->settings;
    const char *reasons = buffer_text(&summary->all.reasons);

    if (summary->all.skipped > settings->skip_broken)
        return pt_reject(err,
                         "%s: has %" PRId64 " broken samples, such as %.*s; mend or remove them, "
                         "or raise 'skip_broken' from %" PRId64,
                         settings->data, summary->all.skipped, (int)strcspn(reasons, "\n"), reasons,
                         settings->skip_broken);
    if (summary->splits[SPLIT_TRAINING].samples == 0)
        return pt_reject(err, "%s: has no sound sample to train on; add some, or lower 'val'",
                         settings->data);
    return 0;
}

static int64_t count_classes(const struct summary *summary)
{
    const struct buffer *names = summary->layout->class_names;
    int64_t named = 0;

    for (size_t i = 0; names != NULL && i < names->size; i++)
        named += names->data[i] == '\n';
    return larger(named, summary->all.class_count);
}

static void add_statistics(cJSON *attributes, const struct tally *training, int64_t channels)
{
    cJSON *means = cJSON_AddArrayToObject(attributes, IMAGES_MEAN);
    cJSON *deviations = cJSON_AddArrayToObject(attributes, IMAGES_DEVIATION);

    for (int64_t channel = 0; means != NULL && deviations != NULL && channel < channels;
         channel++) {
        cJSON_AddItemToArray(means, cJSON_CreateNumber(tally_mean(training, channel)));
        cJSON_AddItemToArray(deviations, cJSON_CreateNumber(tally_deviation(training, channel)));
    }
}

static cJSON *create_attributes(const struct summary *summary)
{
    const struct pack_layout *layout = summary->layout;
    const struct tally *all = &summary->all;
    cJSON *attributes = cJSON_CreateObject();

    cJSON_AddNumberToObject(attributes, IMAGES_CHANNELS, (double)all->channels);
    if (all->height > 0) {
        cJSON_AddNumberToObject(attributes, IMAGES_HEIGHT, (double)all->height);
        cJSON_AddNumberToObject(attributes, IMAGES_WIDTH, (double)all->width);
    }
    add_statistics(attributes, &summary->splits[SPLIT_TRAINING], all->channels);

    if (layout->has_classes)
        cJSON_AddNumberToObject(attributes, IMAGES_CLASS_COUNT, (double)count_classes(summary));
    if (all->are_floats)
        cJSON_AddTrueToObject(attributes, IMAGES_ARE_FLOATS);
    if (layout->is_sequence)
        cJSON_AddTrueToObject(attributes, IMAGES_IS_SEQUENCE);
    if (layout->channels_first && !pack_settings_resize(layout->settings))
        cJSON_AddTrueToObject(attributes, IMAGES_CHANNELS_FIRST);
    return attributes;
}

static void add_split(cJSON *manifest, const struct summary *summary, enum image_split split)
{
    const struct pack_layout *layout = summary->layout;
    const char *fields[] = {IMAGES_FIELD, layout->has_classes ? IMAGES_CLASS_FIELD : NULL, NULL};
    const int64_t *lengths = (const void *)summary->lengths[split].data;
    cJSON *listed = manifest_add_split(manifest, split_names[split], "images", fields);

    for (int64_t number = 0; number < layout->shards[split]; number++)
        manifest_add_shard(listed, lengths[number]);
}

static int save_manifest(const struct summary *summary, struct pt_error *err)
{
    cJSON *attributes = create_attributes(summary);
    cJSON *manifest = manifest_create(attributes);

    for (int split = 0; split < IMAGE_SPLITS; split++)
        if (summary->splits[split].samples > 0)
            add_split(manifest, summary, split);

    int result = manifest_save(summary->layout->job->output, manifest, err);

    cJSON_Delete(manifest);
    cJSON_Delete(attributes);
    return result;
}

static int save_lines(const struct stage_job *job, const char *name, const struct buffer *lines,
                      struct pt_error *err)
{
    char path[PATH_MAX];

    if (lines == NULL || lines->size == 0)
        return 0;
    if (path_format(path, err, "%s/%s", job->output, name) < 0)
        return -1;
    return output_save(path, lines->data, lines->size, err);
}

static void tell(const struct summary *summary)
{
    const struct tally *all = &summary->all;
    struct reporter *reporter = summary->layout->job->reporter;
    const char *reasons = buffer_text(&all->reasons);
    struct buffer text = {0};

    buffer_print(&text, "%" PRId64 " samples to train on and %" PRId64 " to validate; ",
                 summary->splits[SPLIT_TRAINING].samples,
                 summary->splits[SPLIT_VALIDATION].samples);
    if (all->height > 0)
        buffer_print(&text, "height %" PRId64 ", width %" PRId64, all->height, all->width);
    else
        buffer_print(&text, "sizes differ");
    buffer_print(&text, ", channels %" PRId64, all->channels);
    if (summary->layout->has_classes)
        buffer_print(&text, ", classes %" PRId64, count_classes(summary));

    reporter_tell(reporter, "%s", buffer_text(&text));
    buffer_free(&text);

    if (all->skipped > 0)
        reporter_warn(reporter,
                      "broken samples are left out; " SKIPPED_FILE " lists all %" PRId64
                      ", from %.*s",
                      all->skipped, (int)strcspn(reasons, "\n"), reasons);
}

static int save(const struct summary *summary, struct pt_error *err)
{
    const struct pack_layout *layout = summary->layout;

    if (check_counts(summary, err) < 0 ||
        save_lines(layout->job, IMAGES_CLASS_NAMES_FILE, layout->class_names, err) < 0 ||
        save_lines(layout->job, SKIPPED_FILE, &summary->all.reasons, err) < 0 ||
        save_manifest(summary, err) < 0)
        return -1;

    tell(summary);
    return 0;
}

int summary_write(const struct pack_layout *layout, struct pt_error *err)
{
    struct summary summary = {.layout = layout};
    int result = gather(&summary, err);

    if (result > 0)
        result = save(&summary, err);

    tally_free(&summary.all);
    for (int split = 0; split < IMAGE_SPLITS; split++) {
        tally_free(&summary.splits[split]);
        buffer_free(&summary.lengths[split]);
    }
    return result;
}
