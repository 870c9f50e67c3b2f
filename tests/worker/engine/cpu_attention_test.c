/* The CPU's attention against its formula, written out in double precision with libm, on every
 * kernel set that the processor has. */
#include "base/memory.h"
#include "base/number.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "tests/worker/engine/cpu_fixture.h"

#define MOST_SEQUENCES 12
#define LONGEST 1024

struct shape {
    int count;
    int lengths[MOST_SEQUENCES];
    int heads;
    int head_size;
    float magnitude; /* of qkv, unless 0 */
    struct attention_mask mask;
};

static const struct shape shapes[] = {
    /* An empty sequence, and one of several blocks of queries. A prefix means nothing unless
     * causal. The last is longer than a block, and some sequences. */
    {4, {1, 0, 131, 8}, .heads = 2, .head_size = 7},
    {4, {1, 0, 131, 8}, .heads = 2, .head_size = 7, .mask = {false, 3}},
    {4, {1, 0, 131, 8}, .heads = 2, .head_size = 7, .mask = {true, 0}},
    {4, {1, 0, 131, 8}, .heads = 2, .head_size = 7, .mask = {true, 3}},
    {4, {1, 0, 131, 8}, .heads = 2, .head_size = 7, .mask = {true, 70}},

    /* Windows and their regions: on both sides of a vector's lanes, and of what counts as short. */
    {12, {2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 1}, .heads = 3, .head_size = 4},
    {3, {16, 4, 21}, .heads = 2, .head_size = 16},
    {4, {32, 6, 33, 12}, .heads = 2, .head_size = 43},
    {2, {3, 9}, .heads = 1, .head_size = 1},
    {1, {LONGEST}, .heads = 1, .head_size = 4},

    /* Scores whose exponentials overflow a float. */
    {2, {19, 70}, .heads = 1, .head_size = 8, .magnitude = 6},
};

struct reference {
    const struct attention *attention;
    const float *out_gradients;
    float *out;
    float *log_sums;
    float *qkv_gradients;
};

static double dot(const float *one, const float *other, int64_t count)
{
    double sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += (double)one[i] * other[i];
    return sum;
}

static void add_multiple(float *to, double factor, const float *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] += (float)(factor * from[i]);
}

/* Adds one query's part of the output and of the gradients. */
static void attend(const struct reference *self, struct span keys, int64_t row, int64_t head)
{
    const struct attention *attention = self->attention;
    const float *qkv = attention->qkv;
    int64_t size = attention->head_size;
    int64_t width = attention->heads * size;
    int64_t query = row * 3 * width + head * size;
    int64_t first_key = (keys.first * 3 + 1) * width + head * size;
    float *out = self->out + row * width + head * size;
    const float *dy = self->out_gradients + row * width + head * size;
    double scale = 1 / sqrt((double)size);
    double weights[LONGEST];
    double total = 0;

    for (int64_t i = 0; i < keys.count; i++) {
        bool seen = !attention->mask.causal || keys.first + i <= row || i < attention->mask.prefix;

        weights[i] =
            seen ? exp(dot(qkv + query, qkv + first_key + i * 3 * width, size) * scale) : 0;
        total += weights[i];
    }

    self->log_sums[row * attention->heads + head] = (float)log(total);
    for (int64_t i = 0; i < keys.count; i++)
        add_multiple(out, weights[i] / total, qkv + first_key + (i * 3 + 1) * width, size);

    for (int64_t i = 0; i < keys.count; i++) {
        int64_t key = first_key + i * 3 * width;
        int64_t value = key + width;
        double weight = weights[i] / total;
        double slope = weight * (dot(dy, qkv + value, size) - dot(dy, out, size)) * scale;

        add_multiple(self->qkv_gradients + query, slope, qkv + key, size);
        add_multiple(self->qkv_gradients + key, slope, qkv + query, size);
        add_multiple(self->qkv_gradients + value, weight, dy, size);
    }
}

static float *scaled_array(int64_t count, float factor)
{
    float *values = random_array(count);

    for (int64_t i = 0; i < count; i++)
        values[i] *= factor;
    return values;
}

static struct reference work_out(const struct attention *attention, const float *out_gradients)
{
    const struct sequences *sequences = &attention->sequences;
    int64_t queries = sequences->rows * attention->heads;
    struct reference reference = {.attention = attention, .out_gradients = out_gradients};

    reference.out = scaled_array(queries * attention->head_size, 0);
    reference.log_sums = scaled_array(queries, 0);
    reference.qkv_gradients = scaled_array(3 * queries * attention->head_size, 0);

    for (int64_t i = 0; i < sequences->count; i++) {
        const int32_t *offsets = sequences->offsets + i;

        for (int64_t row = offsets[0]; row < offsets[1]; row++)
            for (int64_t head = 0; head < attention->heads; head++)
                attend(&reference, (struct span){offsets[0], offsets[1] - offsets[0]}, row, head);
    }
    return reference;
}

static struct sequences pack(const struct shape *shape)
{
    static int32_t offsets[MOST_SEQUENCES + 1];
    struct sequences sequences = {.count = shape->count, .offsets = offsets};

    for (int i = 0; i < shape->count; i++) {
        offsets[i + 1] = offsets[i] + shape->lengths[i];
        sequences.longest = larger(sequences.longest, shape->lengths[i]);
    }
    sequences.rows = offsets[shape->count];
    return sequences;
}

START_TEST(attention_sees_its_own_sequence_through_its_mask)
{
    const struct shape *shape = &shapes[_i / KERNEL_SETS];
    struct device *device = open_set(_i);
    struct attention attention = {
        .sequences = pack(shape),
        .heads = shape->heads,
        .head_size = shape->head_size,
        .mask = shape->mask,
    };
    int64_t queries = attention.sequences.rows * shape->heads;
    int64_t count = queries * shape->head_size;
    struct attention_gradients gradients;

    attention.qkv = scaled_array(3 * count, shape->magnitude > 0 ? shape->magnitude : 1);
    attention.out = random_array(count);
    attention.log_sums = random_array(queries);
    gradients.out = random_array(count);
    gradients.qkv = random_array(3 * count);

    struct reference expected = work_out(&attention, gradients.out);

    device->kernels->attention(device, &attention);
    device->kernels->attention_backward(device, &attention, &gradients);
    assert_close("out", attention.out, expected.out, count);
    assert_close("log sums", attention.log_sums, expected.log_sums, queries);
    assert_close("gradients", gradients.qkv, expected.qkv_gradients, 3 * count);
    close_set(device);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, attention_sees_its_own_sequence_through_its_mask, 0,
                        KERNEL_SETS * COUNT_OF(shapes));
}
