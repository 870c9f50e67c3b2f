/* The optimizer's step: one pass over weights, gradients and moments.
 *
 * Tasks divide the elements of all the updates, taken end to end. So a small parameter costs no
 * parallel region of its own, and threads get equal shares. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

#define LEAST_TASK_ELEMENTS 8192

/* Each task walks the list of updates, so they are few. */
#define MAX_TASKS 256

struct step {
    const struct optimization *optimization;
    int64_t elements;
    int64_t tasks;
    bool skipped;
    float factor;
};

static void apply_plain_sgd(struct update update, int64_t first, int64_t end, float factor)
{
    struct sgd_rule rule = update.rule.sgd;

#pragma omp simd
    for (int64_t i = first; i < end; i++) {
        update.weights[i] = plain_sgd(rule, update.gradients[i] * factor, update.weights[i]);
        update.gradients[i] = 0;
    }
}

static void apply_sgd(struct update update, int64_t first, int64_t end, float factor)
{
    struct sgd_rule rule = update.rule.sgd;

#pragma omp simd
    for (int64_t i = first; i < end; i++) {
        sgd_apply(rule, update.gradients[i] * factor, &update.weights[i], &update.moments[0][i]);
        update.gradients[i] = 0;
    }
}

static void apply_adamw(struct update update, int64_t first, int64_t end, float factor)
{
    struct adamw_rule rule = update.rule.adamw;

#pragma omp simd
    for (int64_t i = first; i < end; i++) {
        adamw_apply(rule, update.gradients[i] * factor, &update.weights[i], &update.moments[0][i],
                    &update.moments[1][i]);
        update.gradients[i] = 0;
    }
}

static void apply(const struct step *step, const struct update *update, int64_t first, int64_t end)
{
    float factor = step->factor;

    if (step->skipped)
        memset(update->gradients + first, 0, float_bytes(end - first));
    else if (update->rule.method == UPDATE_ADAMW)
        apply_adamw(*update, first, end, factor);
    else if (update->moments[0] != NULL)
        apply_sgd(*update, first, end, factor);
    else
        apply_plain_sgd(*update, first, end, factor);
}

static void step_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct step *step = arguments;
    struct span share = span_share(step->elements, step->tasks, index);
    int64_t start = 0; /* of the update, among all elements */

    (void)thread;
    for (int64_t i = 0; i < step->optimization->count; i++) {
        const struct update *update = &step->optimization->updates[i];
        int64_t first = larger(share.first - start, 0);
        int64_t end = smaller(share.first + share.count - start, update->count);

        if (first < end)
            apply(step, update, first, end);
        start += update->count;
    }
}

static void optimize(struct device *device, const struct optimization *optimization)
{
    float squares = optimization->guard != NULL ? *optimization->guard : 0;
    struct step step = {
        .optimization = optimization,
        .skipped = !isfinite(squares),
        .factor = clipped_factor(optimization->gradient_factor, squares, optimization->clip_norm),
    };

    for (int64_t i = 0; i < optimization->count; i++)
        step.elements += optimization->updates[i].count;
    step.tasks = smaller(divide_up(step.elements, LEAST_TASK_ELEMENTS), MAX_TASKS);

    cpu_run(device, step.tasks, step_task, &step, 0);
}

void IN_SET(install_optimizers)(struct kernels *table)
{
    table->optimize = optimize;
}
