/* The GPU's memory, and the ways between it and the host's. */
#include "base/memory.h"
#include "worker/engine/cuda/gpu.h"

#define MEBIBYTE 1048576.0

/* Several steps' worth of tokens and labels, so that a step of text never waits for room. A batch
 * of images may be larger than both stagings, and then waits for the kernels before it. */
#define STAGING_BYTES (2 << 20)

struct range {
    const char *start;
    size_t bytes;
};

static bool remember(struct buffer *ranges, const void *start, size_t bytes)
{
    struct range *range = buffer_extend(ranges, sizeof *range);

    if (range != NULL)
        *range = (struct range){start, bytes};
    return range != NULL;
}

static struct range *range_around(const struct buffer *ranges, const void *address)
{
    struct range *all = (struct range *)ranges->data;

    for (size_t i = 0; i < ranges->size / sizeof *all; i++)
        if ((uintptr_t)address - (uintptr_t)all[i].start < all[i].bytes)
            return &all[i];
    return NULL;
}

/* Returns the range's size, or 0 if there was none. */
static size_t forget(struct buffer *ranges, const void *start)
{
    struct range *range = range_around(ranges, start);

    if (range == NULL)
        return 0;

    size_t bytes = range->bytes;

    *range = ((struct range *)ranges->data)[ranges->size / sizeof *range - 1];
    buffer_truncate(ranges, ranges->size - sizeof *range);
    return bytes;
}

/* After a failure that is not the device's. The runtime would hand it to the next library that
 * asks for the last one. */
static void dismiss_failure(void)
{
    (void)cudaGetLastError();
}

static void explain_shortage(struct gpu *gpu, size_t bytes, struct pt_error *err)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;

    dismiss_failure();
    GPU_CALL(gpu, "measuring its memory", cudaMemGetInfo(&free_bytes, &total_bytes));

    pt_reject(err,
              "GPU %d is out of memory: %.1f MiB more are needed, %.1f of %.1f MiB are free, and "
              "this rank holds %.1f MiB",
              gpu->index, (double)bytes / MEBIBYTE, (double)free_bytes / MEBIBYTE,
              (double)total_bytes / MEBIBYTE, (double)gpu->device.allocated_bytes / MEBIBYTE);
}

void *cuda_allocate(struct device *device, size_t bytes, struct pt_error *err)
{
    struct gpu *gpu = gpu_enter(device);
    void *memory = NULL;

    if (gpu_report(gpu, err) < 0)
        return NULL;

    /* For no bytes, cudaMalloc succeeds with NULL. */
    bytes = bytes > 0 ? bytes : 1;

    cudaError_t status = cudaMalloc(&memory, bytes);

    if (status == cudaErrorMemoryAllocation) {
        explain_shortage(gpu, bytes, err);
        return NULL;
    }
    gpu_check(gpu, status, "allocating memory");
    if (gpu_report(gpu, err) < 0)
        return NULL;

    if (remember(&gpu->allocations, memory, bytes))
        device->allocated_bytes += bytes;
    if (device->allocated_bytes > device->peak_bytes)
        device->peak_bytes = device->allocated_bytes;
    return memory;
}

void cuda_release(struct device *device, void *memory)
{
    if (memory == NULL)
        return;

    struct gpu *gpu = gpu_enter(device);

    gpu_wait_for_all(gpu);
    device->allocated_bytes -= forget(&gpu->allocations, memory);
    GPU_CALL(gpu, "releasing memory", cudaFree(memory));
}

void *gpu_allocate(struct gpu *gpu, size_t bytes)
{
    struct pt_error cause;
    struct pt_error failure;
    void *memory = cuda_allocate(&gpu->device, bytes, &cause);

    if (memory == NULL) {
        pt_reject(&failure,
                  "the kernels' workspace: %s; free the GPU of other work, or lower batch_size",
                  cause.text);
        gpu_fail(gpu, &failure);
    }
    return memory;
}

void *gpu_workspace(struct gpu *gpu, size_t bytes)
{
    if (!gpu->failed && bytes > gpu->workspace_bytes) {
        /* Packed batches differ in size, and each new record must not cost an allocation. */
        size_t grown = gpu->workspace_bytes + gpu->workspace_bytes / 4;

        cuda_release(&gpu->device, gpu->workspace);
        gpu->workspace_bytes = bytes > grown ? bytes : grown;
        gpu->workspace = gpu_allocate(gpu, gpu->workspace_bytes);
    }
    return gpu->failed ? NULL : gpu->workspace;
}

void gpu_open_memory(struct gpu *gpu)
{
    for (enum queue i = 0; i < QUEUE_COUNT; i++) {
        for (size_t j = 0; j < COUNT_OF(gpu->queues[i].stagings); j++) {
            struct staging *staging = &gpu->queues[i].stagings[j];

            GPU_CALL(gpu, "pinning memory",
                     cudaHostAlloc((void **)&staging->memory, STAGING_BYTES, cudaHostAllocDefault));
            GPU_CALL(gpu, "creating an event",
                     cudaEventCreateWithFlags(&staging->emptied, cudaEventDisableTiming));
        }
    }
}

void gpu_close_memory(struct gpu *gpu)
{
    cuda_release(&gpu->device, gpu->workspace);

    for (enum queue i = 0; i < QUEUE_COUNT; i++) {
        for (size_t j = 0; j < COUNT_OF(gpu->queues[i].stagings); j++) {
            struct staging *staging = &gpu->queues[i].stagings[j];

            if (staging->emptied != NULL)
                (void)cudaEventDestroy(staging->emptied);
            if (staging->memory != NULL)
                (void)cudaFreeHost(staging->memory);
        }
    }
}

void cuda_pin(struct device *device, void *memory, size_t bytes)
{
    struct gpu *gpu = gpu_enter(device);

    if (gpu->failed || bytes == 0 || !remember(&gpu->pinned, memory, bytes))
        return;

    if (cudaHostRegister(memory, bytes, cudaHostRegisterDefault) != cudaSuccess) {
        dismiss_failure();
        forget(&gpu->pinned, memory);
    }
}

void cuda_unpin(struct device *device, void *memory)
{
    struct gpu *gpu = gpu_enter(device);

    gpu_wait_for_all(gpu);
    if (forget(&gpu->pinned, memory) > 0)
        GPU_CALL(gpu, "unpinning memory", cudaHostUnregister(memory));
}

static void transfer(struct gpu *gpu, void *to, const void *from, size_t bytes,
                     enum cudaMemcpyKind direction)
{
    if (bytes > 0)
        GPU_CALL(gpu, "copying", cudaMemcpyAsync(to, from, bytes, direction, gpu_stream(gpu)));
}

/* The current queue's staging, changed for the other one if it is full. */
static struct staging *staging_with_room(struct gpu *gpu)
{
    struct gpu_queue *queue = &gpu->queues[gpu->current];
    struct staging *staging = &queue->stagings[queue->filling];

    if (staging->used_bytes < STAGING_BYTES)
        return staging;

    GPU_CALL(gpu, "marking a stream", cudaEventRecord(staging->emptied, queue->stream));
    queue->filling = 1 - queue->filling;
    staging = &queue->stagings[queue->filling];

    gpu_wait_for_event(gpu, staging->emptied);
    staging->used_bytes = 0;
    return staging;
}

void cuda_upload(struct device *device, void *to, const void *from, size_t bytes)
{
    struct gpu *gpu = gpu_enter(device);

    for (size_t done = 0; done < bytes;) {
        struct staging *staging = staging_with_room(gpu);
        size_t room = STAGING_BYTES - staging->used_bytes;
        size_t piece = bytes - done < room ? bytes - done : room;
        char *staged = staging->memory + staging->used_bytes;

        if (gpu->failed)
            return;

        memcpy(staged, (const char *)from + done, piece);
        transfer(gpu, (char *)to + done, staged, piece, cudaMemcpyHostToDevice);
        staging->used_bytes += piece;
        done += piece;
    }
}

void cuda_download(struct device *device, void *to, const void *from, size_t bytes)
{
    struct gpu *gpu = gpu_enter(device);

    /* A copy to pageable memory would wait anyway, and without the watches. */
    if (range_around(&gpu->pinned, to) == NULL)
        gpu_wait_for_stream(gpu, gpu_stream(gpu));
    transfer(gpu, to, from, bytes, cudaMemcpyDeviceToHost);
}

void cuda_copy(struct device *device, void *to, const void *from, size_t bytes)
{
    transfer(gpu_enter(device), to, from, bytes, cudaMemcpyDeviceToDevice);
}

void gpu_clear(struct gpu *gpu, void *memory, size_t bytes)
{
    if (bytes > 0)
        GPU_CALL(gpu, "clearing memory", cudaMemsetAsync(memory, 0, bytes, gpu_stream(gpu)));
}

void cuda_clear(struct device *device, void *memory, size_t bytes)
{
    gpu_clear(gpu_enter(device), memory, bytes);
}
