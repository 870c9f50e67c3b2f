#include "worker/models/r3m/pairs.h"

#include "base/permutation.h"
#include "base/random.h"
#include "worker/models/robot/examples.h"

/* Shuffles the clips into a ring, and gives each the next. So each is as likely to get any of the
 * others, and none gets itself. */
static void draw_ring(uint64_t key, int64_t clips, int32_t *others)
{
    for (int64_t place = 0; place < clips; place++)
        others[permute(key, clips, place)] = (int32_t)permute(key, clips, (place + 1) % clips);
}

static int64_t row_of(int frame, int64_t clip, int64_t other)
{
    if (frame >= OTHER)
        return other * DRAWN_FRAMES + frame - OTHER;
    return clip * DRAWN_FRAMES + frame;
}

static void add_pair(struct pairs *pairs, struct pair pair, int64_t clip, int64_t other)
{
    arrangement_add(&pairs->first, row_of(pair.first, clip, other), 1, 0);
    arrangement_add(&pairs->second, row_of(pair.second, clip, other), 1, 0);
    arrangement_add(&pairs->clips, clip, 1, 0);
}

/* others is [FOREIGN_PAIRS, clips]. */
static void add_contrast(struct pairs *pairs, const struct pair_contrast *contrast, int64_t clips,
                         const int32_t *others)
{
    for (int64_t clip = 0; clip < clips; clip++) {
        add_pair(pairs, contrast->positive, clip, clip);
        add_pair(pairs, contrast->rival, clip, clip);
        for (int64_t i = 0; i < FOREIGN_PAIRS; i++)
            add_pair(pairs, contrast->foreign, clip, others[i * clips + clip]);
    }
}

struct pairs pairs_draw(struct graph *graph, const struct feed *feed, const char *purpose,
                        const struct pair_contrast *contrasts, int64_t count)
{
    int64_t clips = feed->count;
    int64_t rows = count * clips * CONTRAST_PAIRS;
    int32_t *others = reserve_ids(graph, FOREIGN_PAIRS * clips);
    struct pairs pairs = {0};

    pairs.first.ids = reserve_ids(graph, rows);
    pairs.second.ids = reserve_ids(graph, rows);
    pairs.clips.ids = reserve_ids(graph, rows);
    if (graph->failed || clips == 0)
        return pairs;

    uint64_t key = random_purpose(feed->keys[0], purpose);
    uint64_t rings = 0;

    for (int64_t contrast = 0; contrast < count; contrast++) {
        for (int64_t i = 0; i < FOREIGN_PAIRS; i++)
            draw_ring(random_derive(key, rings++), clips, others + i * clips);
        add_contrast(&pairs, &contrasts[contrast], clips, others);
    }
    return pairs;
}
