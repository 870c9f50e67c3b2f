/* V-Cond: fills in the hidden patches of one frame, given its clip's caption. */
#include "worker/models/voltron/voltron.h"

static const struct metric metrics[] = {RECONSTRUCTION_METRIC, {0}};

static struct model *create(const cJSON *options, const cJSON *attributes,
                            struct parameters *parameters, struct pt_error *err)
{
    const struct robot_plan plan = {
        .type = &v_cond_model,
        .bytes = sizeof(struct voltron),
        .examples.format = EXAMPLES_CAPTIONED_FRAME,
        .examples.language_dropout = voltron_language_dropout(options),
    };

    return (struct model *)voltron_create(&plan, options, attributes, parameters, err);
}

static struct model_output forward(const struct model *model, struct graph *graph,
                                   const struct feed *micro_batch, const struct feed *step,
                                   float *figures)
{
    const struct voltron *self = (const struct voltron *)model;
    struct tensor *tokens = voltron_encode(graph, self, micro_batch);
    struct tensor *hidden = voltron_decode(graph, self, tokens, micro_batch);
    struct tensor *error = voltron_error(graph, self, hidden, 0, micro_batch, step);

    return (struct model_output){
        .loss = total_loss(graph, &(struct loss_term){error, 1, 1, figures}, 1)};
}

const struct model_type v_cond_model = {
    .variant = {"v-cond",
                "Voltron's masked auto-encoder on one frame and its caption. Its inputs are clips "
                "and tokens, and its parameter groups encoder and decoder.",
                voltron_options},
    .figures = metrics,
    .check = masked_check,
    .create = create,
    .forward = forward,
    VOLTRON_MEMBERS,
};
