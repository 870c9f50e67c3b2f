/* The squared error, with the absolute one beside it. Like the other sums, it takes two launches.
 */
#include "worker/engine/cuda/packs.cuh"

namespace
{

constexpr int64_t MOST_BLOCKS = 1024;

template <typename Element, int SIZE>
DEVICE_INLINE floats<SIZE> load_differences(const struct squared_error &error, int64_t index)
{
    floats<SIZE> differences = load_pack<Element, SIZE>(error.in, index);

    differences += load_pack<float, SIZE>(error.targets, index) * -1.0F;
    return differences;
}

/* sums is [2, warps]: of the squares, then of the absolute values. */
template <typename Element, int SIZE>
KERNEL void sum_errors(struct squared_error error, float *sums)
{
    float squares = 0;
    float absolutes = 0;

    for (int64_t at = thread_in_grid() * SIZE; at < error.count; at += grid_threads() * SIZE) {
        floats<SIZE> differences = load_differences<Element, SIZE>(error, at);

        for (float difference : differences.at) {
            squares += difference * difference;
            absolutes += fabsf(difference);
        }
    }

    squares = warp_sum(squares);
    absolutes = warp_sum(absolutes);
    if (lane() == 0) {
        sums[warp_in_grid()] = squares;
        sums[grid_threads() / WARP_THREADS + warp_in_grid()] = absolutes;
    }
}

/* A block for each output. */
KERNEL void add_errors(struct squared_error error, int64_t warps, const float *sums)
{
    double sum = 0;

    for (int64_t at = thread_in_block(); at < warps; at += BLOCK_THREADS)
        sum += sums[blockIdx.x * warps + at];

    auto total = (float)(error.factor * block_sum(sum));

    if (thread_in_block() > 0)
        return;

    if (blockIdx.x == 0)
        *error.loss = total;
    else
        *error.absolute += total;
}

template <typename Element, int SIZE>
KERNEL void differentiate_errors(struct squared_error error,
                                 struct squared_error_gradients gradients)
{
    int64_t index = thread_in_grid() * SIZE;

    if (index >= error.count)
        return;

    float slope = 2 * error.factor * *gradients.loss;

    store_pack<Element>(gradients.in, index, load_differences<Element, SIZE>(error, index) * slope);
}

} // namespace

void cuda_squared_error(struct device *device, const struct squared_error *error)
{
    struct gpu *gpu = gpu_enter(device);
    int size = size_packs(error->count, {error->in, error->targets});
    int64_t blocks = lesser(blocks_for_packs(1, error->count, size), MOST_BLOCKS);
    auto *sums = (float *)gpu_workspace(gpu, 2 * MOST_BLOCKS * BLOCK_WARPS * sizeof(float));

    LAUNCH(gpu, FOR_PACKS(sum_errors, error->format, size), blocks, *error, sums);
    LAUNCH(gpu, add_errors, error->absolute != nullptr ? 2 : 1, *error, blocks * BLOCK_WARPS, sums);
}

void cuda_squared_error_backward(struct device *device, const struct squared_error *error,
                                 const struct squared_error_gradients *gradients)
{
    int size = size_packs(error->count, {error->in, error->targets, gradients->in});

    LAUNCH(gpu_enter(device), FOR_PACKS(differentiate_errors, error->format, size),
           blocks_for_packs(1, error->count, size), *error, *gradients);
}
