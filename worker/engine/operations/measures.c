/* A number for each row, and the total of such numbers. */
#include <assert.h>

#include "worker/engine/operations.h"

static struct tensor number_for_each_row(const struct tensor *x)
{
    struct tensor like = *x;

    like.columns = 1;
    like.format = FORMAT_FP32;
    return like;
}

/* Makes x's gradient. The spreading needs no out or format. */
static void spread_to(struct graph *graph, struct tensor *x, struct spreading spreading)
{
    spreading.out = graph_new_gradient(graph, x);
    spreading.format = x->format;
    if (graph->failed)
        return;

    graph->kernels->spread(graph->device, &spreading);
    graph_pass_gradient(graph, x, spreading.out);
}

/* ---- Distances ---- */

struct distance_node {
    struct node node;
    struct tensor *x;
    struct tensor *y; /* or NULL */
    struct distances distances;
};

static void distance_backward(struct graph *graph, struct node *node)
{
    struct distance_node *self = (struct distance_node *)node;
    struct distance_gradients gradients = {.out = node->out.gradient};

    if (tensor_wants_gradient(self->x))
        gradients.left = graph_new_gradient(graph, self->x);
    if (tensor_wants_gradient(self->y))
        gradients.right = graph_new_gradient(graph, self->y);
    if (graph->failed)
        return;

    graph->kernels->distances_backward(graph->device, &self->distances, &gradients);
    if (tensor_wants_gradient(self->x))
        graph_pass_gradient(graph, self->x, gradients.left);
    if (tensor_wants_gradient(self->y))
        graph_pass_gradient(graph, self->y, gradients.right);
}

struct tensor *row_distances(struct graph *graph, struct tensor *x, struct tensor *y,
                             enum distance_metric metric)
{
    struct distance_node *self =
        graph_record(graph, sizeof *self, distance_backward, number_for_each_row(x));

    graph_read_input(graph, y);
    if (graph->failed)
        return graph_nothing(graph);
    assert(y == NULL || (y->rows == x->rows && y->columns == x->columns && y->format == x->format));

    struct distances distances = {
        .rows = x->rows,
        .columns = x->columns,
        .metric = metric,
        .left = x->values,
        .right = y != NULL ? y->values : NULL,
        .out = self->node.out.values,
        .format = x->format,
    };

    *self = (struct distance_node){self->node, x, y, distances};
    self->node.needs_input = true;
    self->node.needs_out = true;
    graph->kernels->distances(graph->device, &distances);
    return &self->node.out;
}

/* ---- Judgements ---- */

struct judge_node {
    struct node node;
    struct tensor *x;
    const float *slopes;
};

static void judge_backward(struct graph *graph, struct node *node)
{
    struct judge_node *self = (struct judge_node *)node;
    struct spreading spreading = {self->x->rows, self->x->columns, node->out.gradient, self->slopes,
                                  .factor = 1};

    spread_to(graph, self->x, spreading);
}

/* The judgement needs only its criterion, and what belongs to that. */
static struct verdicts judge(struct graph *graph, struct tensor *x, struct judgement judgement)
{
    struct judge_node *self =
        graph_record(graph, sizeof *self, judge_backward, number_for_each_row(x));
    float *wide = graph_save(graph, float_bytes(tensor_elements(x)));
    struct tensor *merits = graph_tensor(graph, FORMAT_FP32, x->rows, 1);
    struct conversion widening = {
        .count = tensor_elements(x),
        .in = x->values,
        .in_format = x->format,
        .out = wide,
        .out_format = FORMAT_FP32,
    };

    if (graph->failed)
        return (struct verdicts){graph_nothing(graph), graph_nothing(graph)};

    *self = (struct judge_node){self->node, x, wide};
    merits->is_constant = true;
    merits->packing = x->packing;

    judgement.rows = x->rows;
    judgement.columns = x->columns;
    judgement.values = wide;
    judgement.losses = self->node.out.values;
    judgement.merits = merits->values;
    graph->kernels->convert(graph->device, &widening);
    graph->kernels->judge(graph->device, &judgement);
    return (struct verdicts){&self->node.out, merits};
}

struct verdicts judge_boxes(struct graph *graph, struct tensor *boxes, const float *targets)
{
    assert(graph->failed || boxes->columns == BOX_COLUMNS);

    struct judgement judgement = {
        .criterion = CRITERION_BOXES,
        .targets = graph_upload(graph, targets, float_bytes(tensor_elements(boxes))),
    };
    struct verdicts verdicts = judge(graph, boxes, judgement);

    graph_give_back(graph, judgement.targets);
    return verdicts;
}

struct verdicts judge_contrasts(struct graph *graph, struct tensor *scores, double scale,
                                int64_t rivals)
{
    assert(graph->failed || scores->rows == 0 || (rivals >= 0 && rivals < scores->columns));

    struct judgement judgement = {
        .criterion = CRITERION_CONTRASTS, .scale = (float)scale, .rivals = rivals};

    return judge(graph, scores, judgement);
}

/* ---- The total ---- */

struct total_node {
    struct node node;
    size_t count;
    struct loss_term terms[];
};

static bool is_trained(const struct loss_term *term)
{
    return term->weight != 0 && tensor_wants_gradient(term->values);
}

static void total_backward(struct graph *graph, struct node *node)
{
    struct total_node *self = (struct total_node *)node;

    for (const struct loss_term *term = self->terms; term < self->terms + self->count; term++) {
        struct spreading spreading = {1, tensor_elements(term->values), node->out.gradient,
                                      .factor = (float)(term->factor * term->weight)};

        if (is_trained(term))
            spread_to(graph, term->values, spreading);
    }
}

struct tensor *total_loss(struct graph *graph, const struct loss_term *terms, size_t count)
{
    struct tensor like = {.rows = 1, .columns = 1, .format = FORMAT_FP32, .is_constant = true};
    struct total_node *self =
        graph_record(graph, sizeof *self + count * sizeof *terms, total_backward, like);

    if (graph->failed)
        return graph_nothing(graph);

    self->count = count;
    graph->kernels->clear(graph->device, self->node.out.values, sizeof(float));

    for (size_t i = 0; i < count; i++) {
        struct term term = {
            .count = tensor_elements(terms[i].values),
            .in = terms[i].values->values,
            .factor = (float)terms[i].factor,
            .weight = (float)terms[i].weight,
            .total = self->node.out.values,
            .figure = terms[i].figure,
        };

        assert(terms[i].values->format == FORMAT_FP32);
        self->terms[i] = terms[i];
        if (is_trained(&terms[i]))
            graph_read_input(graph, terms[i].values);
        graph->kernels->add_term(graph->device, &term);
    }
    return &self->node.out;
}
