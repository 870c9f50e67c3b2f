/* Softmax cross-entropy, a row of logits to a task. */
#include <float.h>

#include "worker/engine/cpu/kernels/functions.h"
#include "worker/engine/cpu/kernels/set.h"

/* -1 if the row's target is not among these classes. */
static int64_t target_column(const struct logits *logits, int64_t row)
{
    int64_t column = logits->targets != NULL ? logits->targets[row] - logits->first_class : -1;

    return column >= 0 && column < logits->columns ? column : -1;
}

static struct logit_summary summarize_row(const struct logits *logits, int64_t row)
{
    const float *values = logits->values + row * logits->columns;
    int32_t columns = (int32_t)logits->columns;
    int64_t target = target_column(logits, row);
    float highest = -FLT_MAX; /* finite, since every logit may be -infinity */
    float total = 0;
    float sum = 0;
    int32_t best = columns - 1;

#pragma omp simd reduction(max : highest) reduction(+ : total)
    for (int32_t i = 0; i < columns; i++) {
        highest = values[i] > highest ? values[i] : highest;
        total += values[i];
    }

#pragma omp simd reduction(+ : sum) reduction(min : best)
    for (int32_t i = 0; i < columns; i++) {
        int32_t candidate = values[i] == highest ? i : columns;

        sum += exp_negative(values[i] - highest);
        best = candidate < best ? candidate : best;
    }

    struct logit_summary summary = {highest, sum, 0, (int32_t)logits->first_class + best};

    if (logits->smoothing.spread > 0)
        summary.aimed = logits->smoothing.spread * total;
    if (target >= 0)
        summary.aimed += logits->smoothing.peak * values[target];
    return summary;
}

struct summary_arguments {
    const struct logits *logits;
    struct logit_summary *summaries;
};

static void summary_task(const void *arguments, int64_t row, struct cpu_thread *thread)
{
    const struct summary_arguments *given = arguments;

    (void)thread;
    given->summaries[row] = summary_merge(given->summaries[row], summarize_row(given->logits, row));
}

static void summarize(struct device *device, const struct logits *logits,
                      struct logit_summary *summaries)
{
    struct summary_arguments arguments = {logits, summaries};

    if (logits->columns > 0)
        cpu_run(device, logits->rows, summary_task, &arguments, 0);
}

/* The only task: it has a few operations for each row. */
static void conclusion_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct cross_entropy *entropy = arguments;
    double loss = 0;

    (void)index;
    (void)thread;
    for (int64_t row = 0; row < entropy->rows; row++) {
        struct logit_summary whole =
            summary_of_parts(entropy->summaries + row, entropy->parts, entropy->rows);

        if (entropy->log_sums != NULL)
            entropy->log_sums[row] = whole.highest + logf(whole.sum);
        if (entropy->best != NULL)
            entropy->best[row] = whole.best;
        if (entropy->loss != NULL)
            loss += summary_loss(whole, entropy->weights[row]);
    }

    if (entropy->loss != NULL)
        *entropy->loss = (float)(loss / (double)entropy->parts);
}

static void conclude(struct device *device, const struct cross_entropy *entropy)
{
    cpu_run(device, 1, conclusion_task, entropy, 0);
}

struct backward_arguments {
    const struct logits *logits;
    const struct logit_gradients *gradients;
};

static void backward_task(const void *arguments, int64_t row, struct cpu_thread *thread)
{
    const struct backward_arguments *given = arguments;
    const struct logits *logits = given->logits;
    const float *values = logits->values + row * logits->columns;
    float *out = floats_at(given->gradients->out, row * logits->columns);
    float factor = *given->gradients->loss * given->gradients->weights[row];
    float log_sum = given->gradients->log_sums[row];
    float spread = logits->smoothing.spread;
    int64_t target = target_column(logits, row);

    (void)thread;
    if (factor == 0) {
        memset(out, 0, float_bytes(logits->columns));
        return;
    }

#pragma omp simd
    for (int64_t i = 0; i < logits->columns; i++)
        out[i] = factor * (exp_negative(values[i] - log_sum) - spread);
    if (target >= 0)
        out[target] -= factor * logits->smoothing.peak;
}

static void backward(struct device *device, const struct logits *logits,
                     const struct logit_gradients *gradients)
{
    struct backward_arguments arguments = {logits, gradients};

    cpu_run(device, logits->rows, backward_task, &arguments, 0);
}

void IN_SET(install_cross_entropy)(struct kernels *table)
{
    table->summarize_logits = summarize;
    table->cross_entropy = conclude;
    table->cross_entropy_backward = backward;
}
