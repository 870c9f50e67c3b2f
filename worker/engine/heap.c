#include "worker/engine/heap.h"

#include <assert.h>
#include <string.h>

#include "base/number.h"

#define GRAIN_BYTES 256
#define LEAST_BLOCK_BYTES (1 << 20)

struct segment {
    char *start;
    size_t bytes;
    bool taken;
    bool starts_block; /* one allocation of the device's runs from here to the next such segment */
};

static struct segment *segments_of(const struct heap *heap)
{
    return (struct segment *)heap->segments.data;
}

static size_t segment_count(const struct heap *heap)
{
    return heap->segments.size / sizeof(struct segment);
}

static int insert(struct heap *heap, size_t index, struct segment segment, struct pt_error *err)
{
    size_t following = segment_count(heap) - index;

    if (buffer_extend(&heap->segments, sizeof segment) == NULL)
        return pt_fail(err, "out of memory");

    struct segment *place = segments_of(heap) + index;

    memmove(place + 1, place, following * sizeof segment);
    *place = segment;
    return 0;
}

static int add_block(struct heap *heap, size_t bytes, struct pt_error *err)
{
    struct device *device = heap->device;
    char *start = device->kernels->allocate(device, bytes, err);

    if (start == NULL)
        return -1;
    if (insert(heap, segment_count(heap), (struct segment){start, bytes, false, true}, err) < 0) {
        device->kernels->release(device, start);
        return -1;
    }

    heap->capacity_bytes += bytes;
    return 0;
}

static size_t find_room(const struct heap *heap, size_t bytes)
{
    const struct segment *segments = segments_of(heap);
    size_t index = 0;

    while (index < segment_count(heap) && (segments[index].taken || segments[index].bytes < bytes))
        index++;
    return index;
}

/* By more than is needed, so that it is seldom; but a full device need give no more than that. */
static int grow(struct heap *heap, size_t bytes, struct pt_error *err)
{
    size_t ample = (size_t)round_up((int64_t)heap->capacity_bytes / 8 + 1, LEAST_BLOCK_BYTES);

    if (ample <= bytes)
        return add_block(heap, bytes, err);
    if (add_block(heap, ample, err) == 0)
        return 0;
    return err->kind == PT_BAD_INPUT ? add_block(heap, bytes, err) : -1;
}

void *heap_take(struct heap *heap, size_t bytes, struct pt_error *err)
{
    bytes = (size_t)round_up(larger((int64_t)bytes, 1), GRAIN_BYTES);

    size_t index = find_room(heap, bytes);

    if (index == segment_count(heap) && grow(heap, bytes, err) < 0)
        return NULL;

    struct segment room = segments_of(heap)[index];
    struct segment rest = {room.start + bytes, room.bytes - bytes, false, false};

    if (rest.bytes > 0 && insert(heap, index + 1, rest, err) < 0)
        return NULL;

    segments_of(heap)[index].bytes = bytes;
    segments_of(heap)[index].taken = true;
    heap->taken_bytes += bytes;
    if (heap->taken_bytes > heap->peak_bytes)
        heap->peak_bytes = heap->taken_bytes;
    return room.start;
}

static void merge_with_next(struct heap *heap, size_t index)
{
    struct segment *first = segments_of(heap) + index;
    size_t following = segment_count(heap) - index - 1;

    if (following == 0 || first[0].taken || first[1].taken || first[1].starts_block)
        return;

    first->bytes += first[1].bytes;
    memmove(first + 1, first + 2, (following - 1) * sizeof *first);
    buffer_truncate(&heap->segments, heap->segments.size - sizeof *first);
}

void heap_give(struct heap *heap, void *memory)
{
    if (memory == NULL)
        return;

    struct segment *segments = segments_of(heap);
    size_t index = 0;

    while (index < segment_count(heap) && segments[index].start != memory)
        index++;
    assert(index < segment_count(heap) && segments[index].taken);

    segments[index].taken = false;
    heap->taken_bytes -= segments[index].bytes;
    merge_with_next(heap, index);
    if (index > 0)
        merge_with_next(heap, index - 1);
}

static void release_blocks(struct heap *heap)
{
    for (size_t i = 0; i < segment_count(heap); i++)
        if (segments_of(heap)[i].starts_block)
            heap->device->kernels->release(heap->device, segments_of(heap)[i].start);

    buffer_truncate(&heap->segments, 0);
    heap->capacity_bytes = 0;
}

int heap_reset(struct heap *heap, struct pt_error *err)
{
    size_t capacity_bytes = heap->capacity_bytes;
    size_t blocks = 0;

    heap->taken_bytes = 0;
    for (size_t i = 0; i < segment_count(heap); i++)
        blocks += segments_of(heap)[i].starts_block;

    /* One block of the same size loses nothing at the seams. */
    if (blocks > 1) {
        release_blocks(heap);
        return add_block(heap, capacity_bytes, err);
    }

    if (blocks == 1) {
        segments_of(heap)->bytes = capacity_bytes;
        segments_of(heap)->taken = false;
        buffer_truncate(&heap->segments, sizeof(struct segment));
    }
    return 0;
}

void heap_free(struct heap *heap)
{
    release_blocks(heap);
    buffer_free(&heap->segments);
}
