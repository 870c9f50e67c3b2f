/* Attention, one head of one sequence to a task.
 *
 * Scores exist only for a block of queries, in the thread's scratch. The backward pass computes
 * them again, from the logarithms of the softmax's sums. */
#include "worker/engine/cpu/kernels/attention_short.h"
#include "worker/engine/cpu/kernels/functions.h"

#define BLOCK_QUERIES 64

/* Beyond this many rows, the matrix library is quicker than attention_short.c. */
#define MOST_SHORT_ROWS 32

/* A row of scores is padded to this, so that its loops have no scalar remainder. */
#define ROW_MULTIPLE 8

enum part {
    QUERY,
    KEY,
    VALUE,
};

/* Some queries of one head, against all the keys of their sequence. */
struct block {
    const struct attention *attention;
    const struct attention_gradients *gradients;
    struct cpu_thread *thread;
    int64_t head;
    struct span keys;    /* rows */
    struct span queries; /* rows */
    int64_t stride;      /* of a [queries, keys] matrix */
};

/* Some rows of one head, inside qkv or out or their gradients. */
struct window {
    int64_t offset;
    int64_t rows;
    int64_t stride;
};

static struct window qkv_window(const struct block *block, enum part part)
{
    int64_t size = block->attention->head_size;
    int64_t width = block->attention->heads * size;
    struct span rows = part == QUERY ? block->queries : block->keys;

    return (struct window){(rows.first * 3 + part) * width + block->head * size, rows.count,
                           3 * width};
}

static struct window out_window(const struct block *block)
{
    int64_t size = block->attention->head_size;
    int64_t width = block->attention->heads * size;

    return (struct window){block->queries.first * width + block->head * size, block->queries.count,
                           width};
}

static float score_scale(const struct block *block)
{
    return 1.0F / sqrtf((float)block->attention->head_size);
}

/* matrix[query, key] = scale * (the query's row of `source`) . (the key's row of qkv's `part`) */
static void pair_up(const struct block *block, float *matrix, float scale, const float *source,
                    struct window queries, enum part part)
{
    struct window keys = qkv_window(block, part);
    struct sgemm product = {
        .rows = queries.rows,
        .columns = keys.rows,
        .depth = block->attention->head_size,
        .left = {source + queries.offset, queries.stride, false},
        .right = {floats_at(block->attention->qkv, keys.offset), keys.stride, true},
        .scale = scale,
        .out = matrix,
        .out_stride = block->stride,
    };

    cpu_sgemm(block->thread, &product);
}

/* Each row of `to` becomes a sum of the rows of `from`, weighted by a [queries, keys] matrix. A sum
 * towards the keys goes on from the sequence's earlier blocks. */
static void mix(const struct block *block, const float *matrix, bool towards_keys,
                const float *source, struct window from, float *target, struct window to)
{
    struct sgemm product = {
        .rows = to.rows,
        .columns = block->attention->head_size,
        .depth = from.rows,
        .left = {matrix, block->stride, towards_keys},
        .right = {source + from.offset, from.stride, false},
        .scale = 1,
        .accumulate = towards_keys && block->queries.first > block->keys.first,
        .out = target + to.offset,
        .out_stride = to.stride,
    };

    cpu_sgemm(block->thread, &product);
}

static float *compute_scores(const struct block *block)
{
    float *scores = block->thread->scratch.floats;

    pair_up(block, scores, score_scale(block), block->attention->qkv, qkv_window(block, QUERY),
            KEY);
    return scores;
}

/* Under either mask, the keys that a query sees are its sequence's first few. */
static int64_t visible_keys(const struct block *block, int64_t row)
{
    struct attention_mask mask = block->attention->mask;

    if (!mask.causal)
        return block->keys.count;
    return smaller(larger(row - block->keys.first + 1, mask.prefix), block->keys.count);
}

/* Fills in what the query does not see, and the padding, in a row of a [queries, keys] matrix. */
static void mask_row(const struct block *block, int64_t row, float *values, float filler)
{
    for (int64_t key = visible_keys(block, row); key < block->stride; key++)
        values[key] = filler;
}

/* Multiplies a row of a [queries, keys] matrix by its dropout factors. */
static void drop_row(const struct block *block, int64_t row, float *values)
{
    if (block->attention->dropout.rate == 0)
        return;

    struct row_dropout dropout = dropout_of_row(block->attention->dropout, row);
    uint32_t heads = (uint32_t)block->attention->heads;
    uint32_t head = (uint32_t)block->head;
    int32_t count = (int32_t)block->stride;

#pragma omp simd
    for (int32_t key = 0; key < count; key++)
        values[key] *= dropout_factor(dropout, (uint32_t)key * heads + head);
}

/* Returns the logarithm of the denominator. */
static float softmax(float *row, int64_t count)
{
    float largest = -INFINITY;
    float sum = 0;

#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++)
        largest = row[i] > largest ? row[i] : largest;

#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        row[i] = exp_negative(row[i] - largest);
        sum += row[i];
    }

    float reciprocal = 1.0F / sum;

#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        row[i] *= reciprocal;
    return largest + logf(sum);
}

static void forward_block(const struct block *block)
{
    const struct attention *attention = block->attention;
    float *weights = compute_scores(block);

    for (int64_t query = 0; query < block->queries.count; query++) {
        int64_t row = block->queries.first + query;
        float *values = weights + query * block->stride;

        mask_row(block, row, values, -INFINITY);
        attention->log_sums[row * attention->heads + block->head] = softmax(values, block->stride);
        drop_row(block, row, values);
    }

    mix(block, weights, false, attention->qkv, qkv_window(block, VALUE), attention->out,
        out_window(block));
}

/* Turns scores into softmax's weights, and the weights' gradients into those of q . k. */
static void softmax_backward(float *restrict scores, float *restrict gradients, int64_t count,
                             float log_sum, float scale)
{
    float expected = 0;

#pragma omp simd reduction(+ : expected)
    for (int64_t i = 0; i < count; i++) {
        scores[i] = exp_negative(scores[i] - log_sum);
        expected += scores[i] * gradients[i];
    }

#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        gradients[i] = scores[i] * (gradients[i] - expected) * scale;
}

static void backward_block(const struct block *block)
{
    const struct attention *attention = block->attention;
    const struct attention_gradients *gradients = block->gradients;
    float *weights = compute_scores(block);
    float *score_gradients = weights + block->queries.count * block->stride;

    pair_up(block, score_gradients, 1, gradients->out, out_window(block), VALUE);

    for (int64_t query = 0; query < block->queries.count; query++) {
        int64_t row = block->queries.first + query;
        float *values = weights + query * block->stride;
        float *slopes = score_gradients + query * block->stride;
        float log_sum = attention->log_sums[row * attention->heads + block->head];

        mask_row(block, row, values, -INFINITY);
        mask_row(block, row, slopes, 0);
        drop_row(block, row, slopes);
        softmax_backward(values, slopes, block->stride, log_sum, score_scale(block));
        drop_row(block, row, values);
    }

    struct window q = qkv_window(block, QUERY);
    struct window k = qkv_window(block, KEY);
    struct window v = qkv_window(block, VALUE);

    mix(block, score_gradients, false, attention->qkv, k, gradients->qkv, q);
    mix(block, score_gradients, true, attention->qkv, q, gradients->qkv, k);
    mix(block, weights, true, gradients->out, out_window(block), gradients->qkv, v);
}

struct pass {
    const struct attention *attention;
    const struct attention_gradients *gradients;
    void (*run)(const struct block *block);
};

static bool is_short(const struct attention *attention, int64_t rows)
{
    bool is_plain = !attention->mask.causal && attention->dropout.rate == 0;

    return is_plain && rows <= MOST_SHORT_ROWS && attention->head_size > 0;
}

static void run_short(const struct block *block)
{
    const struct attention *attention = block->attention;
    float *scratch = block->thread->scratch.floats;

    if (block->gradients == NULL) {
        IN_SET(attend_short)(attention, block->keys, block->head, scratch);
        return;
    }

    IN_SET(attend_short_backward)(attention, block->gradients, block->keys, block->head, scratch);
}

static void head_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct pass *pass = arguments;
    const int32_t *offsets = pass->attention->sequences.offsets + index / pass->attention->heads;
    struct block block = {
        .attention = pass->attention,
        .gradients = pass->gradients,
        .thread = thread,
        .head = index % pass->attention->heads,
        .keys = {offsets[0], offsets[1] - offsets[0]},
        .stride = round_up(offsets[1] - offsets[0], ROW_MULTIPLE),
    };

    if (is_short(pass->attention, block.keys.count)) {
        run_short(&block);
        return;
    }

    for (int64_t row = offsets[0]; row < offsets[1]; row += BLOCK_QUERIES) {
        block.queries = (struct span){row, smaller(BLOCK_QUERIES, offsets[1] - row)};
        pass->run(&block);
    }
}

static void run_pass(struct device *device, const struct pass *pass)
{
    const struct sequences *sequences = &pass->attention->sequences;
    int64_t block_floats = round_up(sequences->longest, ROW_MULTIPLE) * BLOCK_QUERIES * 2;
    int64_t short_floats = IN_SET(short_scratch_floats)(
        smaller(sequences->longest, MOST_SHORT_ROWS), pass->attention->head_size);

    cpu_run(device, sequences->count * pass->attention->heads, head_task, pass,
            larger(block_floats, short_floats));
}

static void forward(struct device *device, const struct attention *attention)
{
    run_pass(device, &(struct pass){attention, NULL, forward_block});
}

static void backward(struct device *device, const struct attention *attention,
                     const struct attention_gradients *gradients)
{
    run_pass(device, &(struct pass){attention, gradients, backward_block});
}

void IN_SET(install_attention)(struct kernels *table)
{
    table->attention = forward;
    table->attention_backward = backward;
}
