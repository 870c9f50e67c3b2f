/* worker/engine/cpu/kernels/sgemm.h - a matrix product on the calling thread. */
#pragma once

#include "worker/engine/cpu/kernels/region.h"
#include "worker/engine/cpu/runtime.h"

/* Results are made this many rows and columns at a time. Each set's own tile divides that. */
#define SGEMM_ROWS 6
#define SGEMM_COLUMNS 64

/* A matrix inside a larger one. */
struct operand {
    const float *values;
    int64_t stride; /* from one stored row to the next */
    bool transposed;
};

/* What becomes of each row while it is in the nearest cache: activation(row + bias) * factors. */
struct ending {
    const float *bias; /* [columns] or NULL */
    enum activation activation;
    float *slopes;        /* laid out like the result, or NULL: gets the activation's derivative */
    const float *factors; /* likewise, but read */
};

/* out = scale left right, added to out when accumulating, and then the ending. */
struct sgemm {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    struct operand left;
    struct operand right;
    float scale;
    bool accumulate;
    float *out;
    int64_t out_stride;
    struct ending ending;
    bool is_cached; /* the matrices were used a moment ago, so fetching them would be a waste */
    struct region upcoming; /* what the caller reads next: it is fetched during the arithmetic */
};

#define cpu_sgemm IN_SET(cpu_sgemm)
#define sgemm_part IN_SET(sgemm_part)

/* Each element is summed in an order that depends only on the depth. */
void cpu_sgemm(struct cpu_thread *thread, const struct sgemm *sgemm);

/* Some of a product's rows and columns, over some of its depth. */
struct sgemm sgemm_part(const struct sgemm *whole, struct span rows, struct span columns,
                        struct span depth);

/* The size of the fewest equal blocks that cover count items. unit divides it and `most`. */
static inline int64_t even_block_size(int64_t count, int64_t most, int64_t unit)
{
    return count > 0 ? round_up(divide_up(count, divide_up(count, most)), unit) : unit;
}
