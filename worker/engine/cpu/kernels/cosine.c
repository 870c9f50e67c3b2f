/* Vectors of fixed lengths: queries and keys for cosine attention, and whole rows. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"
#include "worker/engine/cpu/kernels/vector_math.h"

/* Returns the inverse of the length that it had. */
static float give_length(float *out, const float *in, int64_t size, float length)
{
    float inverse_length = cosine_inverse_length(dot_product(in, in, size));

    scale_row(out, in, length * inverse_length, size);
    return inverse_length;
}

/* Turns out's gradient into in's. Returns the product of cosine_slope_of. */
static float give_length_backward(float *gradient, const float *out, int64_t size, float length,
                                  float inverse_length)
{
    float product = dot_product(gradient, out, size);
    struct cosine_slope slope = cosine_slope_of(length, inverse_length, product);

#pragma omp simd
    for (int64_t i = 0; i < size; i++)
        gradient[i] = slope.factor * (gradient[i] - slope.along * out[i]);
    return product;
}

/* A row begins with 2 * heads vectors, its queries and its keys. These are their new lengths. */
static const float *list_lengths(const struct cosine *cosine, struct cpu_thread *thread)
{
    float *lengths = thread->scratch.floats;

    for (int64_t head = 0; head < cosine->heads; head++) {
        lengths[head] = cosine_query_length(cosine->log_scales[head], cosine->head_size);
        lengths[cosine->heads + head] = 1;
    }
    return lengths;
}

/* To the same place in the row that is fetched. */
static int64_t distance_ahead(const struct cosine *cosine, int64_t row)
{
    return smaller(ROWS_AHEAD, cosine->rows - 1 - row) * 3 * cosine->heads * cosine->head_size;
}

static void forward_row(const struct cosine *cosine, const float *lengths, int64_t row)
{
    int64_t size = cosine->head_size;
    int64_t width = cosine->heads * size;
    const float *in = floats_at(cosine->in, row * 3 * width);
    float *out = floats_at(cosine->out, row * 3 * width);
    float *inverse_lengths = cosine->inverse_lengths + row * 2 * cosine->heads;
    int64_t ahead = distance_ahead(cosine, row);

    for (int64_t index = 0; index < 2 * cosine->heads; index++, in += size, out += size) {
        fetch_soon(in + ahead, size);
        inverse_lengths[index] = give_length(out, in, size, lengths[index]);
    }
    if (out != in)
        memcpy(out, in, float_bytes(width));
}

static void forward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct cosine *cosine = arguments;
    struct span rows = span_block(cosine->rows, TASK_ROWS, index);
    const float *lengths = list_lengths(cosine, thread);

    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        forward_row(cosine, lengths, row);
}

static void forward(struct device *device, const struct cosine *cosine)
{
    cpu_run(device, row_tasks(cosine->rows), forward_task, cosine, 2 * cosine->heads);
}

static void backward_row(const struct cosine *cosine, const struct cosine_gradients *gradients,
                         const float *lengths, int64_t row)
{
    int64_t heads = cosine->heads;
    int64_t size = cosine->head_size;
    const float *inverse_lengths = cosine->inverse_lengths + row * 2 * heads;
    int64_t ahead = distance_ahead(cosine, row);

    for (int64_t index = 0; index < 2 * heads; index++) {
        const float *out = floats_at(cosine->out, (row * 3 * heads + index) * size);
        float *gradient = floats_at(gradients->qkv, (row * 3 * heads + index) * size);
        float product =
            give_length_backward(gradient, out, size, lengths[index], inverse_lengths[index]);

        fetch_soon(out + ahead, size);
        fetch_soon(gradient + ahead, size);
        if (index < heads && gradients->log_scales != NULL)
            gradients->log_scales[row * heads + index] =
                cosine_scale_term(cosine->log_scales[index], product);
    }
}

struct backward_arguments {
    const struct cosine *cosine;
    const struct cosine_gradients *gradients;
};

static void backward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct backward_arguments *given = arguments;
    struct span rows = span_block(given->cosine->rows, TASK_ROWS, index);
    const float *lengths = list_lengths(given->cosine, thread);

    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        backward_row(given->cosine, given->gradients, lengths, row);
}

static void backward(struct device *device, const struct cosine *cosine,
                     const struct cosine_gradients *gradients)
{
    struct backward_arguments arguments = {cosine, gradients};

    cpu_run(device, row_tasks(cosine->rows), backward_task, &arguments, 2 * cosine->heads);
}

static float length_of_rows(const struct unit_rows *unit)
{
    return unit->log_temperature != NULL ? unit_length(*unit->log_temperature, unit->bounds) : 1;
}

static void unit_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct unit_rows *unit = arguments;
    struct span rows = span_block(unit->rows, TASK_ROWS, index);
    int64_t columns = unit->columns;
    float length = length_of_rows(unit);

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        unit->inverse_lengths[row] =
            give_length(floats_at(unit->out, row * columns), floats_at(unit->in, row * columns),
                        columns, length);
}

static void unit_forward(struct device *device, const struct unit_rows *unit)
{
    cpu_run(device, row_tasks(unit->rows), unit_task, unit, 0);
}

struct unit_arguments {
    const struct unit_rows *unit;
    const struct unit_rows_gradients *gradients;
};

static void unit_backward_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct unit_arguments *given = arguments;
    const struct unit_rows *unit = given->unit;
    struct span rows = span_block(unit->rows, TASK_ROWS, index);
    int64_t columns = unit->columns;
    float *terms = given->gradients->log_temperature;
    float length = length_of_rows(unit);

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        float product = give_length_backward(floats_at(given->gradients->rows, row * columns),
                                             floats_at(unit->out, row * columns), columns, length,
                                             unit->inverse_lengths[row]);

        if (terms != NULL)
            terms[row] = unit_temperature_term(*unit->log_temperature, unit->bounds, product);
    }
}

static void unit_backward(struct device *device, const struct unit_rows *unit,
                          const struct unit_rows_gradients *gradients)
{
    struct unit_arguments arguments = {unit, gradients};

    cpu_run(device, row_tasks(unit->rows), unit_backward_task, &arguments, 0);
}

void IN_SET(install_cosine)(struct kernels *table)
{
    table->cosine = forward;
    table->cosine_backward = backward;
    table->unit_rows = unit_forward;
    table->unit_rows_backward = unit_backward;
}
