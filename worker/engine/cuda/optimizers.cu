/* The optimizer's step: one launch over all parameters, which reads and writes each array once. */
#include "worker/engine/cuda/packs.cuh"

namespace
{

/* They travel as the kernel's arguments. A model has about two for each group of parameters. */
constexpr int LAUNCH_UPDATES = 8;

struct update_list {
    struct update updates[LAUNCH_UPDATES];
    int64_t first_blocks[LAUNCH_UPDATES + 1]; /* of each, and then the grid's size */
};

template <int SIZE>
DEVICE_INLINE floats<SIZE> apply_sgd(const struct update &update, int64_t index,
                                     const floats<SIZE> &gradients)
{
    floats<SIZE> weights = load_pack<float, SIZE>(update.weights, index);
    floats<SIZE> velocities = {};

    if (update.moments[0] != nullptr)
        velocities = load_pack<float, SIZE>(update.moments[0], index);
    for (int i = 0; i < SIZE; i++)
        sgd_apply(update.rule.sgd, gradients.at[i], &weights.at[i], &velocities.at[i]);

    if (update.moments[0] != nullptr)
        store_pack<float>(update.moments[0], index, velocities);
    return weights;
}

template <int SIZE>
DEVICE_INLINE floats<SIZE> apply_adamw(const struct update &update, int64_t index,
                                       const floats<SIZE> &gradients)
{
    floats<SIZE> weights = load_pack<float, SIZE>(update.weights, index);
    floats<SIZE> first = load_pack<float, SIZE>(update.moments[0], index);
    floats<SIZE> second = load_pack<float, SIZE>(update.moments[1], index);

    for (int i = 0; i < SIZE; i++)
        adamw_apply(update.rule.adamw, gradients.at[i], &weights.at[i], &first.at[i],
                    &second.at[i]);

    store_pack<float>(update.moments[0], index, first);
    store_pack<float>(update.moments[1], index, second);
    return weights;
}

template <int SIZE>
KERNEL void optimize(struct update_list list, float gradient_factor, const float *guard,
                     float clip_norm, enum format format)
{
    int own = 0;

    while (blockIdx.x >= list.first_blocks[own + 1])
        own++;

    struct update update = list.updates[own];
    int64_t index = (thread_in_grid() - list.first_blocks[own] * BLOCK_THREADS) * SIZE;

    if (index >= update.count)
        return;

    float squares = guard != nullptr ? *guard : 0;

    if (isfinite(squares)) {
        float factor = clipped_factor(gradient_factor, squares, clip_norm);
        floats<SIZE> gradients = load_pack<float, SIZE>(update.gradients, index) * factor;
        floats<SIZE> weights = update.rule.method == UPDATE_SGD
                                   ? apply_sgd(update, index, gradients)
                                   : apply_adamw(update, index, gradients);

        store_pack<float>(update.weights, index, weights);
        if (update.rounded != nullptr)
            store_pack(format, update.rounded, index, weights);
    }
    store_pack<float>(update.gradients, index, floats<SIZE>{});
}

int size_packs_of(const struct optimization *optimization)
{
    for (int64_t i = 0; i < optimization->count; i++) {
        const struct update &update = optimization->updates[i];

        if (size_packs(update.count, {update.weights, update.rounded, update.gradients,
                                      update.moments[0], update.moments[1]}) == 1)
            return 1;
    }
    return PACK_SIZE;
}

} // namespace

void cuda_optimize(struct device *device, const struct optimization *optimization)
{
    struct gpu *gpu = gpu_enter(device);
    int size = size_packs_of(optimization);

    for (int64_t first = 0; first < optimization->count; first += LAUNCH_UPDATES) {
        int64_t count = lesser(LAUNCH_UPDATES, optimization->count - first);
        struct update_list list = {};

        for (int64_t i = 0; i < count; i++) {
            list.updates[i] = optimization->updates[first + i];
            list.first_blocks[i + 1] =
                list.first_blocks[i] + blocks_for_packs(1, list.updates[i].count, size);
        }
        LAUNCH(gpu, FOR_SIZE(optimize, size), list.first_blocks[count], list,
               optimization->gradient_factor, optimization->guard, optimization->clip_norm,
               optimization->format);
    }
}
