/* The kernels that take each element by itself: conversion, addition and dropout. */
#include "worker/engine/cuda/packs.cuh"

namespace
{

template <int SIZE>
KERNEL void convert(struct conversion conversion, float factor)
{
    int64_t index = thread_in_grid() * SIZE;

    if (index >= conversion.count)
        return;

    floats<SIZE> values = load_pack<SIZE>(conversion.in_format, conversion.in, index) * factor;

    if (conversion.accumulate)
        values += load_pack<SIZE>(conversion.out_format, conversion.out, index);
    store_pack(conversion.out_format, conversion.out, index, values);
}

template <typename Element, int SIZE>
KERNEL void add(struct addition addition)
{
    int64_t index = thread_in_grid() * SIZE;

    if (index >= addition.count)
        return;

    floats<SIZE> sum = load_pack<Element, SIZE>(addition.left, index);

    sum += load_pack<Element, SIZE>(addition.right, index);
    store_pack<Element>(addition.out, index, sum);
}

template <typename Element, int SIZE>
KERNEL void drop(struct row_map map, struct dropout dropout)
{
    struct spot spot = spot_of_thread<SIZE>(map.columns);

    if (spot.row >= map.rows)
        return;

    floats<SIZE> values = load_pack<Element, SIZE>(map.in, spot.index);

    values = drop_pack(values, dropout_of_row(dropout, spot.row), spot.column);
    store_pack<Element>(map.out, spot.index, values);
}

} // namespace

void gpu_convert(struct gpu *gpu, const struct conversion *conversion, float factor)
{
    int size = size_packs(conversion->count, {conversion->in, conversion->out});

    LAUNCH(gpu, FOR_SIZE(convert, size), blocks_for_packs(1, conversion->count, size), *conversion,
           factor);
}

void cuda_convert(struct device *device, const struct conversion *conversion)
{
    gpu_convert(gpu_enter(device), conversion, 1.0F);
}

void cuda_add(struct device *device, const struct addition *addition)
{
    int size = size_packs(addition->count, {addition->left, addition->right, addition->out});

    LAUNCH(gpu_enter(device), FOR_PACKS(add, addition->format, size),
           blocks_for_packs(1, addition->count, size), *addition);
}

void cuda_dropout(struct device *device, const struct row_map *map, const struct dropout *dropout)
{
    int size = size_packs(map->columns, {map->in, map->out});

    LAUNCH(gpu_enter(device), FOR_PACKS(drop, map->format, size),
           blocks_for_packs(map->rows, map->columns, size), *map, *dropout);
}
