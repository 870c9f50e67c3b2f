/* The CPU's kernels for sums, choices of rows, cosines and errors, against their formulas in double
 * precision. Each test runs on every kernel set that the processor has. */
#include "base/memory.h"
#include "tests/support/numbers.h"
#include "tests/support/test.h"
#include "tests/worker/engine/cpu_fixture.h"

/* Several tasks, and a ragged last one. */
#define COUNT 10007
#define ROWS 67

#define MANY 65536

START_TEST(addition_is_exact)
{
    struct device *device = open_set(_i);
    const float *left = random_array(COUNT);
    const float *right = random_array(COUNT);
    float *out = random_array(COUNT);
    float *expected = random_array(COUNT);

    for (int i = 0; i < COUNT; i++)
        expected[i] = left[i] + right[i];

    device->kernels->add(device, &(struct addition){COUNT, left, right, out, FORMAT_FP32});
    ck_assert_mem_eq(out, expected, COUNT * sizeof(float));
    close_set(device);
}
END_TEST

START_TEST(taken_rows_are_the_chosen_ones_or_the_filler_or_zeros)
{
    const int64_t columns = 11;
    struct device *device = open_set(_i);
    const float *in = random_array(100 * columns);
    const float *filler = _i < KERNEL_SETS ? random_array(columns) : NULL;
    float *out = random_array(ROWS * columns);
    float *expected = random_array(ROWS * columns);
    int32_t ids[ROWS];

    for (int row = 0; row < ROWS; row++) {
        ids[row] = row % 5 == 1 ? -1 : row * 37 % 100;
        for (int64_t column = 0; column < columns; column++) {
            float filling = filler != NULL ? filler[column] : 0;

            expected[row * columns + column] =
                ids[row] < 0 ? filling : in[ids[row] * columns + column];
        }
    }

    struct row_choice choice = {ROWS, columns, in, ids, filler, out, FORMAT_FP32};

    device->kernels->take_rows(device, &choice);
    ck_assert_mem_eq(out, expected, ROWS * columns * sizeof(float));
    close_set(device);
}
END_TEST

enum {
    HEADS = 3,
    HEAD_SIZE = 43,
    WIDTH = HEADS * HEAD_SIZE,
};

/* The last is past the cap of ln 100. */
static const float log_scales[HEADS] = {-0.5F, 2.3F, 5};

static double dot(const float *one, const float *other)
{
    double sum = 0;

    for (int i = 0; i < HEAD_SIZE; i++)
        sum += (double)one[i] * other[i];
    return sum;
}

static struct cosine run_cosine(struct device *device, int64_t rows, const float *in)
{
    struct cosine cosine = {.rows = rows, .heads = HEADS, .head_size = HEAD_SIZE, .in = in};

    cosine.log_scales = log_scales;
    cosine.out = random_array(rows * 3 * WIDTH);
    cosine.inverse_lengths = random_array(rows * 2 * HEADS);
    device->kernels->cosine(device, &cosine);
    return cosine;
}

START_TEST(attention_s_scores_become_scaled_cosines)
{
    struct device *device = open_set(_i);
    const float *in = random_array((int64_t)ROWS * 3 * WIDTH);
    const float *out = run_cosine(device, ROWS, in).out;
    float scores[ROWS];
    float expected[ROWS];

    for (int64_t head = 0; head < HEADS; head++) {
        for (int64_t row = 0; row < ROWS; row++) {
            int64_t query = row * 3 * WIDTH + head * HEAD_SIZE;
            int64_t key = ((ROWS - 1 - row) * 3 + 1) * WIDTH + head * HEAD_SIZE;
            double lengths = sqrt(dot(in + query, in + query) * dot(in + key, in + key));
            double scale = fmin(exp((double)log_scales[head]), 100);

            scores[row] = (float)(dot(out + query, out + key) / sqrt(HEAD_SIZE));
            expected[row] = (float)(dot(in + query, in + key) / lengths * scale);
        }
        assert_close("scores", scores, expected, ROWS);
    }

    for (int64_t value = (int64_t)2 * WIDTH; value < (int64_t)ROWS * 3 * WIDTH;
         value += (int64_t)3 * WIDTH)
        ck_assert_mem_eq(out + value, in + value, WIDTH * sizeof(float));
    close_set(device);
}
END_TEST

/* PyTorch's normalize divides by max(length, 1e-12), and so passes a gradient on times 1e12. */
START_TEST(a_vector_shorter_than_the_floor_is_only_scaled)
{
    struct device *device = open_set(_i);
    float *in = random_array((int64_t)3 * WIDTH);
    float *gradient = random_array((int64_t)3 * WIDTH);
    float expected_key[HEAD_SIZE];
    float expected_gradient[HEAD_SIZE];

    for (int i = 0; i < HEAD_SIZE; i++) {
        in[i] = 0;
        in[WIDTH + i] *= 1e-13F;
        expected_key[i] = in[WIDTH + i] * 1e12F;
        expected_gradient[i] = gradient[WIDTH + i] * 1e12F;
    }

    struct cosine cosine = run_cosine(device, 1, in);

    device->kernels->cosine_backward(device, &cosine, &(struct cosine_gradients){gradient, NULL});
    assert_close("a query of zeros", cosine.out, in, HEAD_SIZE);
    assert_close("key", (float *)cosine.out + WIDTH, expected_key, HEAD_SIZE);
    assert_close("its gradient", gradient + WIDTH, expected_gradient, HEAD_SIZE);
    close_set(device);
}
END_TEST

START_TEST(the_loss_is_overwritten_and_the_absolute_error_added_to)
{
    struct device *device = open_set(_i);
    const float *in = random_array(COUNT);
    const float *targets = random_array(COUNT);
    float loss = 7;
    float absolute = 500;
    struct squared_error error = {COUNT, in, targets, 0.25F, &loss, &absolute, FORMAT_FP32};
    double squares = 0;
    double absolutes = 0;

    for (int i = 0; i < COUNT; i++) {
        squares += pow((double)in[i] - targets[i], 2);
        absolutes += fabs((double)in[i] - targets[i]);
    }

    device->kernels->squared_error(device, &error);
    assert_close("loss", &loss, &(float){(float)(squares / 4)}, 1);
    assert_close("absolute", &absolute, &(float){(float)(500 + absolutes / 4)}, 1);

    error.count = 0;
    error.absolute = NULL;
    device->kernels->squared_error(device, &error);
    ck_assert(loss == 0);
    close_set(device);
}
END_TEST

/* As late in a step of many micro-batches: each task's term is under half of the sum's last bit. */
START_TEST(small_errors_are_not_lost_in_a_large_sum)
{
    static float ones[MANY];
    static const float zeros[MANY];
    struct device *device = open_set(_i);
    float loss = 0;
    float absolute = 1;
    struct squared_error error = {MANY, ones, zeros, 0x1p-37F, &loss, &absolute, FORMAT_FP32};

    for (int i = 0; i < MANY; i++)
        ones[i] = 1;

    device->kernels->squared_error(device, &error);
    ck_assert(loss == 0x1p-21F);
    ck_assert(absolute == 1 + 0x1p-21F);
    close_set(device);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, addition_is_exact, 0, KERNEL_SETS);
    tcase_add_loop_test(cases, taken_rows_are_the_chosen_ones_or_the_filler_or_zeros, 0,
                        2 * KERNEL_SETS);
    tcase_add_loop_test(cases, attention_s_scores_become_scaled_cosines, 0, KERNEL_SETS);
    tcase_add_loop_test(cases, a_vector_shorter_than_the_floor_is_only_scaled, 0, KERNEL_SETS);
    tcase_add_loop_test(cases, the_loss_is_overwritten_and_the_absolute_error_added_to, 0,
                        KERNEL_SETS);
    tcase_add_loop_test(cases, small_errors_are_not_lost_in_a_large_sum, 0, KERNEL_SETS);
}
