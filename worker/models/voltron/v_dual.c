/* V-Dual: V-Cond on two frames, one from a clip's start and a later one, under the same mask. */
#include "base/memory.h"
#include "worker/models/voltron/voltron.h"

static const struct metric metrics[] = {DUAL_METRICS, {0}};

static struct model *create(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err)
{
    const struct robot_plan plan = {
        .type = &v_dual_model,
        .bytes = sizeof(struct voltron),
        .examples.format = EXAMPLES_PAIR,
        .examples.language_dropout = voltron_language_dropout(options),
    };

    return (struct model *)voltron_create(&plan, options, attributes, parameters, err);
}

struct tensor *v_dual_loss(struct graph *graph, const struct voltron *self, struct tensor *hidden,
                           const struct feed *micro_batch, const struct feed *step, float *figures)
{
    struct tensor *first = voltron_error(graph, self, hidden, 0, micro_batch, step);
    struct tensor *later = voltron_error(graph, self, hidden, 1, micro_batch, step);
    const struct loss_term terms[] = {
        {first, .factor = 1, .weight = 0.5, .figure = &figures[DUAL_FIRST]},
        {later, .factor = 1, .weight = 0.5, .figure = &figures[DUAL_LATER]},
    };

    return total_loss(graph, terms, COUNT_OF(terms));
}

static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    const struct voltron *self = (const struct voltron *)model;
    struct tensor *tokens = voltron_encode(graph, self, micro_batch);
    struct tensor *hidden = voltron_decode(graph, self, tokens, micro_batch);
    struct tensor *mean = v_dual_loss(graph, self, hidden, micro_batch, step, figures);

    return (struct model_output){
        .loss = total_loss(graph, &(struct loss_term){mean, 1, 1, &figures[DUAL_MEAN]}, 1)};
}

const struct model_type v_dual_model = {
    .variant = {"v-dual",
                "Voltron's masked auto-encoder on two frames of a clip and its caption. Its inputs "
                "are clips and tokens, and its parameter groups encoder and decoder.",
                voltron_options},
    .figures = metrics,
    .check = masked_check,
    .create = create,
    .forward = forward,
    VOLTRON_MEMBERS,
};
