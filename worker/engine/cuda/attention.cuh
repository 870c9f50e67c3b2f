/* worker/engine/cuda/attention.cuh - what the implementations of attention share.
 *
 * All use an online softmax (arXiv:2205.14135): scores exist only a few at a time, in registers,
 * and the backward pass computes them again. So that no sum needs an atomic, it walks each sequence
 * twice: once owning queries, once keys. Rows count from the start of the batch. */
#pragma once

#include "worker/engine/cuda/packs.cuh"

enum part {
    QUERIES,
    KEYS,
    VALUES,
};

/* The rows from first to end - 1. */
struct interval {
    int first;
    int end;
};

DEVICE_INLINE struct interval sequence_of_row(const struct sequences &sequences, int row)
{
    int low = 0;
    int high = (int)sequences.count;

    while (high - low > 1) {
        int middle = low + (high - low) / 2;

        if (sequences.offsets[middle] <= row)
            low = middle;
        else
            high = middle;
    }
    return {sequences.offsets[low], sequences.offsets[high]};
}

/* The mask, seen from either side. Neither bound ever falls as the row rises. */

DEVICE_INLINE struct interval keys_of_query(struct attention_mask mask, struct interval sequence,
                                            int row)
{
    int prefix_end = sequence.first + (int)lesser(mask.prefix, sequence.end - sequence.first);

    if (!mask.causal)
        return sequence;
    return {sequence.first, row < prefix_end ? prefix_end : row + 1};
}

DEVICE_INLINE struct interval queries_of_key(struct attention_mask mask, struct interval sequence,
                                             int row)
{
    if (!mask.causal || row - sequence.first < mask.prefix)
        return sequence;
    return {row, sequence.end};
}

/* Up to a tile of one head's rows in global memory. Sizes are 32 bits, which saves registers. */
template <typename Element>
struct head_rows {
    Element *values;
    int stride;
    int columns;
    int rows;
};

/* `qkv` is the input or its gradient. Like strchr's, the result is as writable as that was. */
template <typename Element>
DEVICE_INLINE head_rows<Element> qkv_rows(const struct attention &attention, const void *qkv,
                                          enum part part, int head, struct interval rows)
{
    int columns = (int)attention.head_size;
    int width = (int)attention.heads * columns;
    int stride = 3 * width;
    int column = part * width + head * columns;

    return {(Element *)qkv + (int64_t)rows.first * stride + column, stride, columns,
            rows.end - rows.first};
}

/* `out` is the output or its gradient. */
template <typename Element>
DEVICE_INLINE head_rows<Element> out_rows(const struct attention &attention, const void *out,
                                          int head, struct interval rows)
{
    int columns = (int)attention.head_size;
    int stride = (int)attention.heads * columns;
    int column = head * columns;

    return {(Element *)out + (int64_t)rows.first * stride + column, stride, columns,
            rows.end - rows.first};
}

/* The first `count` rows from `first` on, or as many as come before `end`. */
DEVICE_INLINE struct interval rows_from(int first, int count, int end)
{
    return {first, end - first < count ? end : first + count};
}

/* What the weight of a sequence's key is dropped as. */
DEVICE_INLINE uint32_t dropout_column(const struct attention &attention, int head, int position)
{
    return (uint32_t)position * (uint32_t)attention.heads + (uint32_t)head;
}

PT_INLINE float score_scale(const struct attention &attention)
{
    return attention.head_size > 0 ? 1.0F / sqrtf((float)attention.head_size) : 0.0F;
}

/* Below, deltas is room for [rows, heads]: each output's dot product with its gradient. */

bool is_short_attention(const struct attention &attention);
void short_attention(struct gpu *gpu, const struct attention &attention);
void short_attention_backward(struct gpu *gpu, const struct attention &attention,
                              const struct attention_gradients &gradients, float *deltas);

bool fits_tensor_cores(const struct attention &attention);
void tensor_attention(struct gpu *gpu, const struct attention &attention);
void tensor_attention_backward(struct gpu *gpu, const struct attention &attention,
                               const struct attention_gradients &gradients, float *deltas);
