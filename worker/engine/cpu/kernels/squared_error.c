/* The squared error, with the absolute one beside it. */
#include "worker/engine/cpu/kernels/set.h"

struct forward_arguments {
    const struct squared_error *error;
    float *squares;   /* [tasks] */
    float *absolutes; /* [tasks] */
};

static void forward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct forward_arguments *given = arguments;
    struct span span = span_block(given->error->count, TASK_ELEMENTS, index);
    const float *in = floats_at(given->error->in, span.first);
    const float *targets = given->error->targets + span.first;
    float squares = 0;
    float absolutes = 0;

    (void)thread;
#pragma omp simd reduction(+ : squares, absolutes)
    for (int64_t i = 0; i < span.count; i++) {
        float difference = in[i] - targets[i];

        squares += difference * difference;
        absolutes += fabsf(difference);
    }

    given->squares[index] = squares;
    given->absolutes[index] = absolutes;
}

/* A step of large fields has a million terms of one size, which a float would round all one way. */
static double add_up(const float *terms, int64_t count)
{
    double sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += terms[i];
    return sum;
}

static void forward(struct device *device, const struct squared_error *error)
{
    int64_t tasks = divide_up(error->count, TASK_ELEMENTS);
    float *partials = cpu_partials(device, 2 * tasks);

    if (partials == NULL)
        return;

    struct forward_arguments arguments = {error, partials, partials + tasks};

    cpu_run(device, tasks, forward_task, &arguments, 0);
    *error->loss = (float)(error->factor * add_up(arguments.squares, tasks));
    if (error->absolute != NULL)
        *error->absolute += (float)(error->factor * add_up(arguments.absolutes, tasks));
}

struct backward_arguments {
    const struct squared_error *error;
    const struct squared_error_gradients *gradients;
};

static void backward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct backward_arguments *given = arguments;
    struct span span = span_block(given->error->count, TASK_ELEMENTS, index);
    const float *in = floats_at(given->error->in, span.first);
    const float *targets = given->error->targets + span.first;
    float *gradient = floats_at(given->gradients->in, span.first);
    float slope = 2 * given->error->factor * *given->gradients->loss;

    (void)thread;
#pragma omp simd
    for (int64_t i = 0; i < span.count; i++)
        gradient[i] = slope * (in[i] - targets[i]);
}

static void backward(struct device *device, const struct squared_error *error,
                     const struct squared_error_gradients *gradients)
{
    struct backward_arguments arguments = {error, gradients};

    cpu_run(device, divide_up(error->count, TASK_ELEMENTS), backward_task, &arguments, 0);
}

void IN_SET(install_squared_error)(struct kernels *table)
{
    table->squared_error = forward;
    table->squared_error_backward = backward;
}
