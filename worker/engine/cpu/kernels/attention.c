/* Attention, one head of one sequence to a task.
 *
 * Scores exist only for a block of queries, in the thread's scratch, with a row for each key. So a
 * vector's lanes are neighbouring queries, and softmax needs no sum across lanes. Spare lanes hold
 * anything, and nothing comes of them. The backward pass computes the scores again, from the
 * logarithms of the softmax's sums. */
#include "worker/engine/cpu/kernels/functions.h"
#include "worker/engine/cpu/kernels/panel.h"
#include "worker/engine/cpu/kernels/set.h"
#include "worker/engine/cpu/kernels/vector_math.h"

#define BLOCK_VECTORS 4
#define BLOCK_QUERIES ((int64_t)BLOCK_VECTORS * LANES)

/* One head of one sequence. */
struct head {
    const struct attention *attention;
    const struct attention_gradients *gradients; /* NULL in the forward pass */
    int64_t index;
    struct span queries; /* rows */
    struct span keys;    /* rows */
};

/* A head's rows lie far apart, where they would push each other out of the cache. So what is read
 * or added to more than once is copied into the scratch. */
struct work {
    struct head head;
    float scale; /* of the scores */
    float *room; /* the scratch that is still free */
    struct panel keys;
    struct panel values;
    struct panel key_gradients;
    struct panel value_gradients;
    struct lookahead lookahead;
};

/* Some of a head's queries, against the keys that any of them sees. */
struct block {
    const struct head *head;
    struct work *work;
    struct span queries; /* rows */
    int64_t key_count;
    float *room;
};

/* A vector's worth of a block's queries, and their column of a [keys, queries] panel. */
struct column {
    const struct head *head;
    struct span queries; /* rows */
    vector *vectors;
    int64_t key_count;
    int64_t stride; /* in vectors */
};

/* ---- Where things lie ---- */

static struct panel rows_of_head(const struct head *head, const void *values, struct span rows,
                                 int64_t stride)
{
    int64_t size = head->attention->head_size;

    return (struct panel){floats_at(values, rows.first * stride + head->index * size), rows.count,
                          size, stride};
}

static struct panel input_rows(const struct head *head, enum attention_part part, struct span rows)
{
    return rows_of_head(head, head->attention->inputs[part], rows, head->attention->strides[part]);
}

static struct panel gradient_rows(const struct head *head, enum attention_part part,
                                  struct span rows)
{
    return rows_of_head(head, head->gradients->inputs[part], rows, head->attention->strides[part]);
}

/* Of the output, or in the backward pass its gradient. */
static struct panel out_rows(const struct head *head, struct span rows)
{
    const struct attention *attention = head->attention;

    return rows_of_head(head, head->gradients != NULL ? head->gradients->out : attention->out, rows,
                        attention->heads * attention->head_size);
}

static struct span span_of_part(const struct head *head, enum attention_part part)
{
    return part == ATTENTION_QUERIES ? head->queries : head->keys;
}

static float *log_sum_of(const struct head *head, int64_t row)
{
    return head->attention->log_sums + row * head->attention->heads + head->index;
}

static struct panel take_panel(float **room, int64_t rows, int64_t columns, int64_t stride)
{
    struct panel panel = {*room, rows, columns, stride};

    *room += rows * stride;
    return panel;
}

static struct panel take_like(float **room, struct panel like)
{
    return take_panel(room, like.rows, like.columns, round_up(like.columns, LANES));
}

static struct panel copy_into(struct panel to, struct panel from)
{
    IN_SET(copy_region)(to.values, to.stride, panel_region(from));
    return to;
}

static struct panel take_copy(float **room, struct panel from)
{
    return copy_into(take_like(room, from), from);
}

/* An odd number of vectors, so that a column of scores spreads over all of a cache's sets. */
static int64_t stride_of_pairs(int64_t queries)
{
    return round_up(queries, LANES) | LANES;
}

static struct column column_of(const struct block *block, struct panel pairs, int64_t first)
{
    struct span queries = {block->queries.first + first, smaller(pairs.columns - first, LANES)};

    return (struct column){block->head, queries, (vector *)(pairs.values + first), pairs.rows,
                           pairs.stride / LANES};
}

/* ---- Products ---- */

/* pairs[key, query] = scale keys[key] . queries[query] */
static struct panel pair_up(struct block *block, struct panel keys, struct panel queries,
                            float scale)
{
    int64_t count = queries.rows;
    struct panel turned = take_panel(&block->room, queries.columns, count, round_up(count, LANES));
    struct panel pairs = take_panel(&block->room, block->key_count, count, stride_of_pairs(count));
    struct panel_product product = {pairs, keys, turned, .scale = scale};

    /* A lone query would leave all lanes but one idle. */
    if (count == 1) {
        for (int64_t key = 0; key < pairs.rows; key++)
            pairs.values[key * pairs.stride] =
                scale * dot_product(keys.values + key * keys.stride, queries.values, keys.columns);
        return pairs;
    }

    IN_SET(transpose_region)(turned.values, turned.stride, panel_region(queries));
    IN_SET(panel_multiply)(&product, &block->work->lookahead);
    return pairs;
}

/* Each query's row of `sums` becomes a sum of the keys' rows, weighted by the pairs. */
static void mix_for_queries(const struct block *block, struct panel sums, struct panel pairs,
                            struct panel keys, float scale)
{
    struct panel_product product = {sums, pairs, keys, scale, .left_transposed = true};

    product.right.rows = pairs.rows;
    IN_SET(panel_multiply)(&product, &block->work->lookahead);
}

/* The other way round. These sums start with the sequence's last block, which sees all keys. */
static void mix_for_keys(const struct block *block, struct panel sums, struct panel pairs,
                         struct panel queries, float scale)
{
    struct span all = block->head->queries;
    bool is_last = block->queries.first + block->queries.count == all.first + all.count;
    struct panel_product product = {sums, pairs, queries, scale, .accumulate = !is_last};

    product.out.rows = pairs.rows;
    IN_SET(panel_multiply)(&product, &block->work->lookahead);
}

/* ---- Masks, dropout and softmax ---- */

/* Under either mask, the keys that a query sees are its sequence's first few. */
static int64_t visible_keys(const struct head *head, int64_t row)
{
    struct attention_mask mask = head->attention->mask;
    int64_t later_queries = head->queries.first + head->queries.count - 1 - row;

    if (!mask.causal)
        return head->keys.count;
    return smaller(larger(head->keys.count - later_queries, mask.prefix), head->keys.count);
}

/* Fills in what a query does not see. */
static void mask_column(struct column column, float filler)
{
    const struct head *head = column.head;
    int64_t later_queries = head->queries.first + head->queries.count - 1 - column.queries.first;
    lane_numbers own_keys = count_lanes() + (int32_t)(head->keys.count - 1 - later_queries);

    for (int64_t key = visible_keys(head, column.queries.first); key < column.key_count; key++) {
        vector *pair = column.vectors + key * column.stride;

        *pair = vector_choose(own_keys < (int32_t)key, vector_of(filler), *pair);
    }
}

/* Writes dropout's factor for each key, side by side. */
static void draw_column(struct column column, float *restrict factors)
{
    const struct attention *attention = column.head->attention;
    struct row_dropout dropout = {0};
    uint64_t row_keys[LANES] = {0};

    for (int64_t i = 0; i < column.queries.count; i++) {
        dropout = dropout_of_row(attention->dropout, column.queries.first + i);
        row_keys[i] = dropout.key;
    }

    for (int64_t key = 0; key < column.key_count; key++, factors += LANES) {
        int64_t place = key * attention->all_heads + attention->first_head + column.head->index;

#pragma omp simd
        for (int i = 0; i < LANES; i++)
            factors[i] =
                dropout_factor((struct row_dropout){row_keys[i], dropout.threshold, dropout.scale},
                               (uint32_t)place);
    }
}

/* The factors, in room that lasts until the block takes more; or NULL if there is no dropout. */
static const vector *draw_dropout(const struct block *block, struct column column)
{
    if (block->head->attention->dropout.rate == 0)
        return NULL;

    draw_column(column, block->room);
    return (const vector *)block->room;
}

static void drop_column(struct column column, const vector *factors)
{
    for (int64_t key = 0; factors != NULL && key < column.key_count; key++)
        column.vectors[key * column.stride] *= factors[key];
}

/* Leaves softmax's numerators, and returns the reciprocals of its denominators. A query has fewer
 * outputs than keys as a rule, so it is those that get divided. */
static vector softmax(struct column scores)
{
    vector largest = vector_of(-INFINITY);
    vector sum = {0};

    for (int64_t key = 0; key < scores.key_count; key++)
        largest = vector_larger(scores.vectors[key * scores.stride], largest);

    for (int64_t key = 0; key < scores.key_count; key++) {
        vector *score = scores.vectors + key * scores.stride;

        *score = vector_map(exp_negative, *score - largest);
        sum += *score;
    }

    vector log_sums = largest + vector_map(log_positive, sum);

    for (int64_t i = 0; i < scores.queries.count; i++)
        *log_sum_of(scores.head, scores.queries.first + i) = log_sums[i];
    return 1.0F / sum;
}

/* Turns scores into softmax's weights, and the weights' gradients into the scores'. */
static void softmax_backward(struct column scores, vector *gradients)
{
    int64_t end = scores.key_count * scores.stride;
    vector log_sums = {0};
    vector expected = {0};

    /* The last query stands for those after it. */
    for (int i = 0; i < LANES; i++)
        log_sums[i] =
            *log_sum_of(scores.head, scores.queries.first + smaller(i, scores.queries.count - 1));

    for (int64_t i = 0; i < end; i += scores.stride) {
        scores.vectors[i] = vector_map(exp_negative, scores.vectors[i] - log_sums);
        expected += scores.vectors[i] * gradients[i];
    }
    for (int64_t i = 0; i < end; i += scores.stride)
        gradients[i] = scores.vectors[i] * (gradients[i] - expected);
}

/* ---- Blocks and heads ---- */

static void forward_block(struct block *block)
{
    const struct work *work = block->work;
    struct panel queries = input_rows(block->head, ATTENTION_QUERIES, block->queries);
    struct panel out = out_rows(block->head, block->queries);
    struct panel weights = pair_up(block, work->keys, queries, work->scale);
    float reciprocals[BLOCK_QUERIES];

    for (int64_t first = 0; first < queries.rows; first += LANES) {
        struct column column = column_of(block, weights, first);

        mask_column(column, -INFINITY);
        vector_store(reciprocals + first, softmax(column));
        drop_column(column, draw_dropout(block, column));
    }

    mix_for_queries(block, out, weights, work->values, 1);
    for (int64_t row = 0; row < out.rows; row++) {
        float *values = out.values + row * out.stride;

        scale_row(values, values, reciprocals[row], out.columns);
    }
}

static void backward_block(struct block *block)
{
    const struct head *head = block->head;
    const struct work *work = block->work;
    struct span rows = block->queries;
    struct panel queries = take_copy(&block->room, input_rows(head, ATTENTION_QUERIES, rows));
    struct panel out_gradients = take_copy(&block->room, out_rows(head, rows));
    struct panel weights = pair_up(block, work->keys, queries, work->scale);
    struct panel slopes = pair_up(block, work->values, out_gradients, 1);

    for (int64_t first = 0; first < rows.count; first += LANES) {
        struct column weight_column = column_of(block, weights, first);
        struct column slope_column = column_of(block, slopes, first);
        const vector *factors = draw_dropout(block, weight_column);

        mask_column(weight_column, -INFINITY);
        mask_column(slope_column, 0);
        drop_column(slope_column, factors);
        softmax_backward(weight_column, slope_column.vectors);
        drop_column(weight_column, factors);
    }

    mix_for_queries(block, gradient_rows(head, ATTENTION_QUERIES, rows), slopes, work->keys,
                    work->scale);
    mix_for_keys(block, work->key_gradients, slopes, queries, work->scale);
    mix_for_keys(block, work->value_gradients, weights, out_gradients, 1);
}

/* The blocks get equal numbers of whole vectors. */
static void run_blocks(struct work *work, void (*run_block)(struct block *block))
{
    const struct head *head = &work->head;
    int64_t vectors = divide_up(head->queries.count, LANES);
    int64_t count = divide_up(vectors, BLOCK_VECTORS);

    for (int64_t index = count - 1; index >= 0; index--) {
        struct span share = span_share(vectors, count, index);
        struct span rows = {share.first * LANES, share.count * LANES};
        struct block block = {head, work, span_within(rows, head->queries.count),
                              .room = work->room};

        block.queries.first += head->queries.first;
        block.key_count = visible_keys(head, block.queries.first + block.queries.count - 1);
        run_block(&block);
    }
}

static void run_backward(struct work *work)
{
    const struct head *head = &work->head;
    struct panel key_gradients = gradient_rows(head, ATTENTION_KEYS, head->keys);
    struct panel value_gradients = gradient_rows(head, ATTENTION_VALUES, head->keys);
    bool is_one_block = head->queries.count <= BLOCK_QUERIES;

    work->key_gradients = is_one_block ? key_gradients : take_like(&work->room, key_gradients);
    work->value_gradients =
        is_one_block ? value_gradients : take_like(&work->room, value_gradients);
    run_blocks(work, backward_block);

    if (!is_one_block) {
        copy_into(key_gradients, work->key_gradients);
        copy_into(value_gradients, work->value_gradients);
    }
}

static void clear_panel(struct panel panel)
{
    for (int64_t row = 0; row < panel.rows; row++)
        memset(panel.values + row * panel.stride, 0, float_bytes(panel.columns));
}

static bool is_empty(const struct head *head)
{
    return head->queries.count == 0 || head->keys.count == 0;
}

/* Where there are no queries or no keys, all that the other side gets is 0. */
static void run_empty(const struct head *head)
{
    if (head->gradients == NULL && head->queries.count > 0) {
        clear_panel(out_rows(head, head->queries));
        for (int64_t i = 0; i < head->queries.count; i++)
            *log_sum_of(head, head->queries.first + i) = 0;
    }

    for (int part = 0; head->gradients != NULL && part < ATTENTION_PARTS; part++)
        if (span_of_part(head, part).count > 0)
            clear_panel(gradient_rows(head, part, span_of_part(head, part)));
}

/* ---- Decoding ---- */

static bool is_decoding(const struct head *head)
{
    return head->gradients == NULL && head->queries.count == 1 &&
           head->attention->dropout.rate == 0;
}

/* Like softmax, for one query's scores side by side. */
static float softmax_of_row(float *scores, int64_t count, float *log_sum)
{
    float largest = -INFINITY;

    for (int64_t key = 0; key < count; key++)
        largest = scores[key] > largest ? scores[key] : largest;

#pragma omp simd
    for (int64_t key = 0; key < count; key++)
        scores[key] = exp_negative(scores[key] - largest);

    float sum = sum_of(scores, count);

    *log_sum = largest + log_positive(sum);
    return 1.0F / sum;
}

/* A lone query sees every key under either mask, and reads each once. So nothing is copied, and
 * the lanes are neighbouring keys. weights is room for [keys]. */
static void decode(const struct head *head, float scale, float *weights)
{
    struct panel keys = input_rows(head, ATTENTION_KEYS, head->keys);
    struct panel values = input_rows(head, ATTENTION_VALUES, head->keys);
    struct panel out = out_rows(head, head->queries);
    const float *query = input_rows(head, ATTENTION_QUERIES, head->queries).values;

    for (int64_t key = 0; key < keys.rows; key++)
        weights[key] = scale * dot_product(keys.values + key * keys.stride, query, keys.columns);

    float reciprocal = softmax_of_row(weights, keys.rows, log_sum_of(head, head->queries.first));

    clear_panel(out);
    for (int64_t key = 0; key < values.rows; key++)
        add_multiple(out.values, values.values + key * values.stride, weights[key], out.columns);
    scale_row(out.values, out.values, reciprocal, out.columns);
}

/* ---- Tasks ---- */

struct pass {
    const struct attention *attention;
    const struct attention_gradients *gradients;
    float scale;
    int64_t tasks;
    int64_t list_floats; /* the scratch that a lookahead's lines take */
};

static struct span rows_of(const struct sequences *sequences, int64_t index)
{
    const int32_t *offsets = sequences->offsets + index;

    return (struct span){offsets[0], offsets[1] - offsets[0]};
}

static void find_head(struct head *head, const struct pass *pass, int64_t task)
{
    const struct attention *attention = pass->attention;

    head->attention = attention;
    head->gradients = pass->gradients;
    head->index = task % attention->heads;
    head->queries = rows_of(&attention->queries, task / attention->heads);
    head->keys = rows_of(&attention->keys, task / attention->heads);
}

/* Roughly, and rather too few. */
static int64_t count_head_steps(const struct head *head)
{
    int64_t size = head->attention->head_size;
    int64_t pairing = count_steps(head->keys.count, head->queries.count, size);
    int64_t mixing = count_steps(head->queries.count, size, head->keys.count);
    int64_t steps = head->gradients != NULL ? 2 * pairing + 2 * mixing : pairing + mixing;

    return head->attention->mask.causal ? steps / 2 : steps;
}

/* The processor does not see the next head's rows coming, so this one's products fetch them. */
static void look_ahead(struct lookahead *lookahead, const struct pass *pass, int64_t task)
{
    struct head next;

    find_head(&next, pass, task);
    if (is_empty(&next))
        return;

    IN_SET(lookahead_add)(lookahead, out_rows(&next, next.queries));
    for (int part = 0; part < ATTENTION_PARTS; part++)
        IN_SET(lookahead_add)(lookahead, input_rows(&next, part, span_of_part(&next, part)));
    for (int part = 0; next.gradients != NULL && part < ATTENTION_PARTS; part++)
        IN_SET(lookahead_add)(lookahead, gradient_rows(&next, part, span_of_part(&next, part)));
}

static void run_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct pass *pass = arguments;
    struct work work;
    const struct head *head = &work.head;

    find_head(&work.head, pass, index);
    if (is_empty(head)) {
        run_empty(head);
        return;
    }
    if (is_decoding(head)) {
        decode(head, pass->scale, thread->scratch.floats);
        return;
    }

    work.lookahead = (struct lookahead){.lines = (const char **)thread->scratch.floats};
    if (index + 1 < pass->tasks)
        look_ahead(&work.lookahead, pass, index + 1);
    IN_SET(lookahead_start)(&work.lookahead, count_head_steps(head));

    work.scale = pass->scale;
    work.room = thread->scratch.floats + pass->list_floats;
    work.keys = take_copy(&work.room, input_rows(head, ATTENTION_KEYS, head->keys));
    work.values = take_copy(&work.room, input_rows(head, ATTENTION_VALUES, head->keys));

    if (pass->gradients == NULL)
        run_blocks(&work, forward_block);
    else
        run_backward(&work);
}

/* Of the backward pass, which takes more than the forward one. */
static int64_t count_panel_floats(const struct attention *attention)
{
    int64_t row = round_up(attention->head_size, LANES);
    int64_t for_each_key = 4 * row + 2 * stride_of_pairs(BLOCK_QUERIES) + LANES;

    return attention->keys.longest * for_each_key + 4 * row * BLOCK_QUERIES;
}

static void run_pass(struct device *device, const struct attention *attention,
                     const struct attention_gradients *gradients)
{
    int64_t rows = 3 * attention->queries.longest + 4 * attention->keys.longest;
    int64_t lines = count_lines(rows, attention->head_size) + 1;
    struct pass pass = {
        .attention = attention,
        .gradients = gradients,
        .scale = 1.0F / sqrtf((float)larger(attention->head_size, 1)),
        .tasks = attention->queries.count * attention->heads,
        .list_floats = round_up(lines * (int64_t)(sizeof(char *) / sizeof(float)), LINE_FLOATS),
    };

    cpu_run(device, pass.tasks, run_task, &pass, pass.list_floats + count_panel_floats(attention));
}

static void forward(struct device *device, const struct attention *attention)
{
    run_pass(device, attention, NULL);
}

void IN_SET(install_attention)(struct kernels *table)
{
    table->attention = forward;
    table->attention_backward = run_pass;
}
