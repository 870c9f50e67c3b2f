/* Queries and keys of fixed lengths, for cosine attention. A head is narrow, so each of its vectors
 * gets a team of a few lanes instead of a warp. */
#include "worker/engine/cuda/packs.cuh"

namespace
{

constexpr int TEAM_LANES = 4;

/* A row has `heads` queries, then as many keys, then values. */
struct vector {
    int64_t row;
    int place;     /* in the row */
    int64_t start; /* of its elements */
    int size;      /* 0 for a spare team, which still has to join its warp's sums */
};

int64_t blocks_for_vectors(const struct cosine &cosine, int parts)
{
    return blocks_for_threads(cosine.rows * parts * cosine.heads * TEAM_LANES);
}

/* The grid covers the first `parts` thirds of each row. */
DEVICE_INLINE struct vector vector_of_team(const struct cosine &cosine, int parts)
{
    int64_t team = thread_in_grid() / TEAM_LANES;
    int64_t row = team / (parts * cosine.heads);
    int64_t place = team - row * parts * cosine.heads;

    return {row, (int)place, (row * 3 * cosine.heads + place) * cosine.head_size,
            row < cosine.rows ? (int)cosine.head_size : 0};
}

DEVICE_INLINE int lane_in_team()
{
    return thread_in_block() % TEAM_LANES;
}

/* Calls visit(index) for each of the lane's packs. */
template <int SIZE, typename Visitor>
DEVICE_INLINE void pass(const struct vector &vector, Visitor visit)
{
#pragma unroll 1
    for (int column = lane_in_team() * SIZE; column < vector.size; column += TEAM_LANES * SIZE)
        visit(vector.start + column);
}

/* The whole warp calls this. */
template <typename Element, int SIZE>
DEVICE_INLINE float team_dot(const struct vector &vector, const void *one, const void *other)
{
    float sum = 0;

    pass<SIZE>(vector, [&](int64_t index) {
        sum +=
            sum_of(load_pack<Element, SIZE>(one, index) * load_pack<Element, SIZE>(other, index));
    });
    for (int distance = TEAM_LANES / 2; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
    return sum;
}

/* For a query or a key. */
DEVICE_INLINE float new_length(const struct cosine &cosine, const struct vector &vector)
{
    if (vector.place >= cosine.heads)
        return 1;
    return cosine_query_length(cosine.log_scales[vector.place], cosine.head_size);
}

DEVICE_INLINE float &inverse_length_of(const struct cosine &cosine, const struct vector &vector)
{
    return cosine.inverse_lengths[vector.row * 2 * cosine.heads + vector.place];
}

template <typename Element, int SIZE>
KERNEL void set_lengths(struct cosine cosine)
{
    struct vector vector = vector_of_team(cosine, 3);
    float squares = team_dot<Element, SIZE>(vector, cosine.in, cosine.in);
    float factor = 1;

    if (vector.row >= cosine.rows)
        return;

    if (vector.place < 2 * cosine.heads) {
        float inverse_length = cosine_inverse_length(squares);

        factor = new_length(cosine, vector) * inverse_length;
        if (lane_in_team() == 0)
            inverse_length_of(cosine, vector) = inverse_length;
    }

    pass<SIZE>(vector, [&](int64_t index) {
        store_pack<Element>(cosine.out, index, load_pack<Element, SIZE>(cosine.in, index) * factor);
    });
}

template <typename Element, int SIZE>
KERNEL void set_lengths_backward(struct cosine cosine, struct cosine_gradients gradients)
{
    struct vector vector = vector_of_team(cosine, 2);
    float product = team_dot<Element, SIZE>(vector, gradients.qkv, cosine.out);

    if (vector.row >= cosine.rows)
        return;

    struct cosine_slope slope =
        cosine_slope_of(new_length(cosine, vector), inverse_length_of(cosine, vector), product);

    pass<SIZE>(vector, [&](int64_t index) {
        floats<SIZE> gradient = load_pack<Element, SIZE>(gradients.qkv, index);

        gradient += load_pack<Element, SIZE>(cosine.out, index) * -slope.along;
        store_pack<Element>(gradients.qkv, index, gradient * slope.factor);
    });

    if (vector.place < cosine.heads && lane_in_team() == 0 && gradients.log_scales != nullptr)
        gradients.log_scales[vector.row * cosine.heads + vector.place] =
            cosine_scale_term(cosine.log_scales[vector.place], product);
}

} // namespace

void cuda_cosine(struct device *device, const struct cosine *cosine)
{
    int size = size_packs(cosine->head_size, {cosine->in, cosine->out});

    LAUNCH(gpu_enter(device), FOR_PACKS(set_lengths, cosine->format, size),
           blocks_for_vectors(*cosine, 3), *cosine);
}

void cuda_cosine_backward(struct device *device, const struct cosine *cosine,
                          const struct cosine_gradients *gradients)
{
    int size = size_packs(cosine->head_size, {cosine->out, gradients->qkv});

    LAUNCH(gpu_enter(device), FOR_PACKS(set_lengths_backward, cosine->format, size),
           blocks_for_vectors(*cosine, 2), *cosine, *gradients);
}
