#include "worker/models/mpi/objective.h"

#include <math.h>

#include "base/memory.h"
#include "worker/models/arrangement.h"

#define CONTRAST_WIDTH 128
#define FIRST_TEMPERATURE 0.07

enum {
    RECONSTRUCTION_LOSS,
    BOX_LOSS,
    CONTRASTIVE_LOSS,
    BOX_IOU,
    CONTRASTIVE_ACCURACY,
};

const struct metric mpi_figures[] = {
    [RECONSTRUCTION_LOSS] = {"reconstruction_loss", .lower_is_better = true},
    [BOX_LOSS] = {"box_loss", .lower_is_better = true},
    [CONTRASTIVE_LOSS] = {"contrastive_loss", .lower_is_better = true},
    [BOX_IOU] = {"box_iou", .is_headline = true},
    [CONTRASTIVE_ACCURACY] = {"contrastive_accuracy", .lower_is_better = false},
    {0},
};

void mpi_objective_declare(struct mpi_objective *objective, struct scope scope,
                           int64_t encoder_width)
{
    const struct initializer logarithm = {CONSTANT, log(FIRST_TEMPERATURE)};

    objective->image_projection =
        vit_declare_linear(scope, "image_projection", encoder_width, CONTRAST_WIDTH);
    objective->text_projection =
        vit_declare_linear(scope, "text_projection", encoder_width, CONTRAST_WIDTH);
    objective->temperature = (struct temperature){
        .logarithm = declare_vector(scope, "log_temperature", 1, logarithm),
        .least = 0,
        .most = INFINITY,
    };
}

/* Each sample's loss at every head, and its IoU at the last. */
static struct verdicts judge_all_boxes(struct graph *graph, const struct mpi_prediction *prediction,
                                       const float *targets)
{
    struct verdicts all = judge_boxes(graph, prediction->boxes[0], targets);

    for (int64_t i = 1; i <= prediction->last_box; i++) {
        struct verdicts next = judge_boxes(graph, prediction->boxes[i], targets);

        all.losses = join_rows(graph, all.losses, next.losses, NULL);
        all.merits = next.merits;
    }
    return all;
}

/* [2 samples, samples]: each caption's logits for all the frames, and then the other way round. */
static struct tensor *match(struct graph *graph, const struct mpi_objective *objective,
                            const struct mpi_encoding *encoding)
{
    struct tensor *images = linear(graph, encoding->frames.pooled, &objective->image_projection);

    images = unit_rows(graph, images, NULL);

    struct tensor *texts = linear(graph, encoding->caption.pooled, &objective->text_projection);

    texts = unit_rows(graph, texts, &objective->temperature);

    struct tensor *logits = dot_products(graph, texts, images);

    return join_rows(graph, logits, transpose(graph, logits), NULL);
}

static struct tensor *contrastive_loss(struct graph *graph, struct tensor *logits)
{
    struct arrangement partners = {.ids = reserve_ids(graph, logits->rows)};
    struct targets targets = {.classes = partners.ids, .factor = 1};

    arrangement_add(&partners, 0, logits->columns, 1);
    arrangement_add(&partners, 0, logits->columns, 1);
    return cross_entropy(graph, logits, &targets);
}

/* 1 for each row whose partner is strictly ahead. The judge wants it in the first column. */
static struct tensor *right_matches(struct graph *graph, struct tensor *logits)
{
    int64_t samples = logits->columns;
    struct arrangement turned = {.ids = reserve_ids(graph, tensor_elements(logits))};

    for (int64_t row = 0; row < logits->rows; row++) {
        int64_t partner = row % samples;

        arrangement_add(&turned, row * samples + partner, samples - partner, 1);
        arrangement_add(&turned, row * samples, partner, 1);
    }

    struct tensor *scores = reshape(graph, logits, NULL, tensor_elements(logits), 1);
    int64_t choices = larger(samples, 1);

    scores = reshape(graph, move_rows(graph, scores, &turned, NULL), NULL, logits->rows, choices);
    return judge_contrasts(graph, scores, 1, choices - 1).merits;
}

struct tensor *mpi_loss(struct graph *graph, const struct mpi_objective *objective,
                        const struct mpi_encoding *encoding,
                        const struct mpi_prediction *prediction, const struct mpi_targets *targets,
                        float *figures)
{
    double per_sample = 1 / (double)targets->step_samples;
    double per_value = per_sample / (double)targets->frame_values;
    double per_box = per_sample / (double)(1 + prediction->last_box);
    double per_match = per_sample / 2;

    struct tensor *errors = squared_error(graph, prediction->patches, targets->patches, 1, NULL);
    struct verdicts boxes = judge_all_boxes(graph, prediction, targets->boxes);
    struct tensor *logits = match(graph, objective, encoding);
    struct tensor *matches = right_matches(graph, logits);
    struct tensor *mismatch = contrastive_loss(graph, logits);

    const struct loss_term terms[] = {
        {errors, per_value, .weight = 1, &figures[RECONSTRUCTION_LOSS]},
        {boxes.losses, per_box, .weight = 1, &figures[BOX_LOSS]},
        {mismatch, per_match, .weight = 1, &figures[CONTRASTIVE_LOSS]},
        {boxes.merits, per_sample, .weight = 0, &figures[BOX_IOU]},
        {matches, per_match, .weight = 0, &figures[CONTRASTIVE_ACCURACY]},
    };

    return total_loss(graph, terms, COUNT_OF(terms));
}
