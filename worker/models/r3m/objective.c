/* R3M's loss: time contrast, a reward that follows the caption, and sparse embeddings. */
#include <stdio.h>

#include "base/memory.h"
#include "worker/models/r3m/pairs.h"
#include "worker/models/r3m/r3m.h"

#define TIME_CONTRASTS 2
#define REWARD_CONTRASTS 3
#define NORM_WEIGHT 1e-5
#define TINY_REWARD_WIDTH 64
#define PUBLISHED_REWARD_WIDTH 1024

const struct parameter_group r3m_groups[] = {
    [R3M_ENCODER] = {"encoder", .fused = false},
    [R3M_REWARD] = {"reward", .fused = false},
    {0},
};

enum {
    TCN_LOSS,
    REWARD_LOSS,
    L1_LOSS,
    L2_LOSS,
    TCN_ACCURACY,
    REWARD_ACCURACY,
};
const struct metric r3m_figures[] = {
    [TCN_LOSS] = {"tcn_loss", .lower_is_better = true},
    [REWARD_LOSS] = {"reward_loss", .lower_is_better = true},
    [L1_LOSS] = {"l1_loss", .lower_is_better = true},
    [L2_LOSS] = {"l2_loss", .lower_is_better = true},
    [TCN_ACCURACY] = {"tcn_accuracy", .is_headline = true},
    [REWARD_ACCURACY] = {"reward_accuracy", .is_headline = true},
    {0},
};

/* i is nearer to j, and j to k, than i is to k, and than a frame is to another clip's. */
static const struct pair_contrast nearness[TIME_CONTRASTS] = {
    {{FRAME_I, FRAME_J}, {FRAME_I, FRAME_K}, {FRAME_I, OTHER + FRAME_I}},
    {{FRAME_J, FRAME_K}, {FRAME_I, FRAME_K}, {FRAME_J, OTHER + FRAME_J}},
};

/* From the start, a later frame does more of what the caption says than an earlier one, and than
 * another clip's. */
static const struct pair_contrast progress[REWARD_CONTRASTS] = {
    {{FRAME_0, FRAME_F}, {FRAME_0, FRAME_0}, {OTHER + FRAME_0, OTHER + FRAME_F}},
    {{FRAME_0, FRAME_J}, {FRAME_0, FRAME_I}, {OTHER + FRAME_0, OTHER + FRAME_J}},
    {{FRAME_0, FRAME_K}, {FRAME_0, FRAME_J}, {OTHER + FRAME_0, OTHER + FRAME_K}},
};

/* The names are those of an nn.Sequential, in which the ReLUs take the odd places. */
static struct linear_layer declare_layer(linear_declarer *declare, struct scope scope, int layer,
                                         int64_t in, int64_t out)
{
    char name[16];

    snprintf(name, sizeof name, "%d", 2 * layer);
    return declare(scope, name, in, out);
}

void r3m_declare_reward(struct r3m *r3m, int64_t features, linear_declarer *declare,
                        const cJSON *options, struct parameters *parameters)
{
    static const struct option reward_options[] = {R3M_REWARD_OPTION, {0}};
    struct scope file = scope_of_file(parameters, &r3m_groups[R3M_REWARD], R3M_FILE);
    struct scope scope = scope_within(file, "reward");
    struct r3m_config config = {0};

    options_fill(reward_options, options, &config);

    bool is_tiny = r3m->robot.sizes.preset == ROBOT_TINY;
    int64_t width =
        given_or(config.reward_width, is_tiny ? TINY_REWARD_WIDTH : PUBLISHED_REWARD_WIDTH);
    int64_t in = 2 * features + r3m->robot.language.bert.shape.width;

    for (int i = 0; i < REWARD_HIDDEN_LAYERS; i++)
        r3m->hidden[i] = declare_layer(declare, scope, i, i == 0 ? in : width, width);
    r3m->reward = declare_layer(declare, scope, REWARD_HIDDEN_LAYERS, width, 1);
}

/* From a score for each pair to a row for each contrast. */
static struct tensor *by_contrast(struct graph *graph, struct tensor *scores)
{
    return reshape(graph, scores, NULL, scores->rows / CONTRAST_PAIRS, CONTRAST_PAIRS);
}

/* The similarity is minus the distance. The accuracy asks only about the clip's own rival. */
static struct verdicts time_contrast(struct graph *graph, struct tensor *embeddings,
                                     const struct feed *feed)
{
    struct pairs pairs = pairs_draw(graph, feed, "time negatives", nearness, TIME_CONTRASTS);
    struct tensor *first = arrange_rows(graph, embeddings, &pairs.first, NULL);
    struct tensor *second = arrange_rows(graph, embeddings, &pairs.second, NULL);
    struct tensor *distances = row_distances(graph, first, second, METRIC_L2);

    return judge_contrasts(graph, by_contrast(graph, distances), -1, 1);
}

static struct verdicts language_reward(struct graph *graph, const struct r3m *r3m,
                                       struct tensor *embeddings, const struct feed *feed)
{
    struct pairs pairs = pairs_draw(graph, feed, "reward negatives", progress, REWARD_CONTRASTS);
    struct tensor *captions = language_encode(graph, &r3m->robot.language, feed, feed->arrays);
    struct tensor *x = arrange_rows(graph, embeddings, &pairs.first, NULL);

    x = join_columns(graph, x, arrange_rows(graph, embeddings, &pairs.second, NULL));
    x = join_columns(graph, x, arrange_rows(graph, captions, &pairs.clips, NULL));
    for (int i = 0; i < REWARD_HIDDEN_LAYERS; i++)
        x = activate(graph, linear(graph, x, &r3m->hidden[i]), ACTIVATION_RELU);
    x = linear(graph, x, &r3m->reward);

    return judge_contrasts(graph, by_contrast(graph, x), 1, CONTRAST_PAIRS - 1);
}

struct tensor *r3m_loss(struct graph *graph, const struct r3m *r3m, struct tensor *embeddings,
                        const struct feed *micro_batch, const struct feed *step, float *figures)
{
    struct verdicts tcn = time_contrast(graph, embeddings, micro_batch);
    struct verdicts reward = language_reward(graph, r3m, embeddings, micro_batch);
    struct tensor *l1 = row_distances(graph, embeddings, NULL, METRIC_L1);
    struct tensor *l2 = row_distances(graph, embeddings, NULL, METRIC_L2);

    /* Each term is a mean over the whole step. */
    double per_tcn = 1 / (double)(step->count * TIME_CONTRASTS);
    double per_reward = 1 / (double)(step->count * REWARD_CONTRASTS);
    double per_frame = 1 / (double)(step->count * DRAWN_FRAMES);

    const struct loss_term terms[] = {
        {tcn.losses, per_tcn, .weight = 1, .figure = &figures[TCN_LOSS]},
        {reward.losses, per_reward, .weight = 1, .figure = &figures[REWARD_LOSS]},
        {l1, per_frame, .weight = NORM_WEIGHT, .figure = &figures[L1_LOSS]},
        {l2, per_frame, .weight = NORM_WEIGHT, .figure = &figures[L2_LOSS]},
        {tcn.merits, per_tcn, .figure = &figures[TCN_ACCURACY]},
        {reward.merits, per_reward, .figure = &figures[REWARD_ACCURACY]},
    };

    return total_loss(graph, terms, COUNT_OF(terms));
}
