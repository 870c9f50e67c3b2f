#include "pipeline/stages/clips/arrangement.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/permutation.h"
#include "pipeline/stages/splits.h"
#include "shard/order.h"

/* The work of a shard is judged by the bytes of video that it is made from. */
#define LEAST_SHARD_BYTES (64 << 10)
#define USUAL_SHARD_BYTES (64 << 20)
#define USUAL_SHARD_CLIPS 4096
#define USUAL_MOST_SHARDS 4096

/* For each of the library's videos. */
struct use {
    int32_t clips;
    int32_t number; /* among those that have clips, in the order of their first */
};

static enum data_split split_of_video(const struct library *library, int32_t number)
{
    const struct video *video = library_video(library, number);
    const char *name = library_text(library, video->name);
    int depth;

    /* Folders above the data's own say nothing about it. */
    if (name[0] == '/')
        return SPLIT_UNNAMED;

    enum data_split split = name_split_of_folders(name, &depth);

    return split == SPLIT_UNNAMED && video->kind == VIDEO_MEMBER
               ? name_split(library_text(library, video->file))
               : split;
}

static enum data_split find_held_out(const struct survey *survey, bool is_named[SPLIT_UNNAMED + 1])
{
    for (int64_t i = 0; i < survey_count(survey); i++)
        is_named[survey_clips(survey)[i].split] = true;
    return split_held_out(is_named);
}

/* As for images, folders count only if one is for training, and clips outside them are left out. */
static enum data_split name_by_folders(const struct survey *survey)
{
    struct clip *clips = survey_clips(survey);
    bool is_named[SPLIT_UNNAMED + 1] = {0};

    for (int64_t i = 0; i < survey_count(survey); i++)
        clips[i].split = split_of_video(&survey->library, clips[i].video);

    enum data_split held_out = find_held_out(survey, is_named);

    return is_named[SPLIT_TRAINING] ? held_out : SPLIT_UNNAMED;
}

/* Returns whether the data has a split of its own to validate on. */
static bool divide_by_names(const struct survey *survey)
{
    struct clip *clips = survey_clips(survey);
    bool is_named[SPLIT_UNNAMED + 1] = {0};
    enum data_split held_out = find_held_out(survey, is_named);
    bool goes_by_folders =
        !is_named[SPLIT_TRAINING] && !is_named[SPLIT_VALIDATION] && !is_named[SPLIT_TEST];
    int64_t left_out = 0;

    if (goes_by_folders)
        held_out = name_by_folders(survey);

    for (struct clip *clip = clips; clip < clips + survey_count(survey); clip++) {
        if (held_out == SPLIT_UNNAMED || (clip->split == SPLIT_UNNAMED && !goes_by_folders))
            clip->split = SPLIT_TRAINING;
        else if (clip->split == held_out)
            clip->split = SPLIT_VALIDATION;
        left_out += clip->split >= WRITTEN_SPLITS;
    }

    if (left_out > 0)
        reporter_tell(
            survey_teller(survey),
            "clips that are neither for training nor for validation are left out: %" PRId64,
            left_out);
    return held_out != SPLIT_UNNAMED;
}

/* Returns how many videos have clips. */
static int32_t count_uses(const struct survey *survey, struct use *uses)
{
    int32_t used = 0;

    for (int64_t i = 0; i < survey_count(survey); i++) {
        struct use *use = &uses[survey_clips(survey)[i].video];

        if (use->clips++ == 0)
            use->number = used++;
    }
    return used;
}

/* The videos whose turns come last are set aside. */
static int deal(const struct survey *survey, struct use *uses, struct pt_error *err)
{
    const struct clip_settings *settings = survey->settings;
    struct clip *clips = survey_clips(survey);
    double share = divide_by_names(survey) ? 0 : settings->val;
    int32_t videos = count_uses(survey, uses);
    struct dealing dealing;

    if (share > 0 && videos == 1) {
        reporter_tell(survey_teller(survey),
                      "there is only one video, so none is set aside to validate");
        share = 0;
    }
    if (dealing_plan(&dealing, videos, settings->seed, share, 0, err) < 0)
        return pt_reject(err,
                         "%s: has too few videos (%" PRId32
                         ") to set that share aside and train on others; add more, or lower 'val'",
                         settings->data, videos);

    for (struct clip *clip = clips; clip < clips + survey_count(survey); clip++) {
        clip->turn = (int32_t)permute(dealing.key, videos, uses[clip->video].number);
        if (clip->turn >= dealing.counts[SPLIT_TRAINING])
            clip->split = SPLIT_VALIDATION;
    }
    return 0;
}

/* The offsets of their facts rise in the order of the data. */
static int compare_clips(const void *one, const void *other)
{
    const struct clip *first = one;
    const struct clip *second = other;

    if (first->split != second->split)
        return first->split < second->split ? -1 : 1;
    if (first->turn != second->turn)
        return first->turn < second->turn ? -1 : 1;
    return (first->facts > second->facts) - (first->facts < second->facts);
}

static int64_t weigh(const struct survey *survey, const struct use *uses, int64_t clip)
{
    int32_t video = survey_clips(survey)[clip].video;

    return library_video(&survey->library, video)->size / uses[video].clips;
}

struct shard_limits {
    int64_t clips;
    int64_t bytes;
};

/* Little data makes one window of shards, so that it spreads over ranks and is still shuffled
 * completely. Much data makes larger shards, so that there are not too many files. */
static struct shard_limits choose_limits(const struct survey *survey, const struct use *uses,
                                         struct span clips)
{
    int64_t total = 0;

    if (survey->settings->shard_samples > 0)
        return (struct shard_limits){survey->settings->shard_samples, INT64_MAX};

    for (int64_t i = clips.first; i < clips.first + clips.count; i++)
        total += weigh(survey, uses, i);

    int64_t bytes = smaller(divide_up(total, ORDER_WINDOW_SHARDS), USUAL_SHARD_BYTES);

    return (struct shard_limits){
        .clips = larger(USUAL_SHARD_CLIPS, clips.count / USUAL_MOST_SHARDS),
        .bytes = larger(bytes, larger(LEAST_SHARD_BYTES, total / USUAL_MOST_SHARDS)),
    };
}

static int cut_shards(struct buffer *shards, const struct survey *survey, const struct use *uses,
                      struct span clips, struct pt_error *err)
{
    struct shard_limits limits = choose_limits(survey, uses, clips);
    struct span shard = {clips.first, 0};
    int64_t end = clips.first + clips.count;
    int64_t bytes = 0;

    for (int64_t i = clips.first; i < end; i++) {
        bytes += weigh(survey, uses, i);
        if (++shard.count < limits.clips && bytes < limits.bytes && i + 1 < end)
            continue;

        buffer_append(shards, &shard, sizeof shard);
        shard = (struct span){i + 1, 0};
        bytes = 0;
    }
    return buffer_check(shards, err);
}

static int arrange(struct arrangement *arrangement, const struct survey *survey, struct use *uses,
                   struct pt_error *err)
{
    struct clip *clips = survey_clips(survey);
    int64_t next = 0;

    if (deal(survey, uses, err) < 0)
        return -1;

    qsort(clips, (size_t)survey_count(survey), sizeof *clips, compare_clips);
    for (enum data_split split = 0; split < WRITTEN_SPLITS; split++) {
        struct span kept = {next, 0};

        while (next < survey_count(survey) && clips[next].split == split)
            next++;

        kept.count = most_samples_limit(&survey->settings->most_samples, split, next - kept.first);
        arrangement->splits[split] = kept;
        if (cut_shards(&arrangement->shards[split], survey, uses, kept, err) < 0)
            return -1;
    }
    return 0;
}

int arrangement_make(struct arrangement *arrangement, struct survey *survey, struct pt_error *err)
{
    struct use *uses = memory_allocate((size_t)library_count(&survey->library), sizeof *uses, err);
    int result = uses != NULL ? arrange(arrangement, survey, uses, err) : -1;

    free(uses);
    return result;
}

void arrangement_free(struct arrangement *arrangement)
{
    for (int split = 0; split < WRITTEN_SPLITS; split++)
        buffer_free(&arrangement->shards[split]);
}
