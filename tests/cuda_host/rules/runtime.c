/* The rows for the CUDA runtime. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tests/cuda_host/rules/rules.h"

#define BYTES 4096

static _Alignas(PAGE_BYTES) char pageable[4 * PAGE_BYTES];

static bool is_all(const char *bytes, char value)
{
    for (size_t i = 0; i < BYTES; i++)
        if (bytes[i] != value)
            return false;
    return true;
}

static int upload(void *to, const void *from)
{
    return cudaMemcpyAsync(to, from, BYTES, cudaMemcpyHostToDevice, bench.stream);
}

static int download(void *to, const void *from, cudaStream_t stream)
{
    TRY(cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDeviceToHost, stream));
    return settle(stream);
}

/* ---- GPUs ---- */

static int ask_for_properties(void)
{
    struct cudaDeviceProp properties;
    int cache_bytes = 0;
    size_t free_bytes = 0;
    size_t total_bytes = 0;

    TRY(cudaGetDeviceProperties(&properties, 0));
    TRY(cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, 0));
    TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    EXPECT(cache_bytes > 0 && cache_bytes == properties.l2CacheSize);
    EXPECT(free_bytes < total_bytes && total_bytes == properties.totalGlobalMem);
    return 0;
}

static int select_a_missing_gpu(void)
{
    int count = 0;

    TRY(cudaGetDeviceCount(&count));
    TRY(cudaSetDevice(count));
    return 0;
}

static int ask_for_the_warp_size(void)
{
    int size = 0;

    TRY(cudaDeviceGetAttribute(&size, cudaDevAttrWarpSize, 0));
    return 0;
}

/* ---- Memory ---- */

static int allocate_a_byte(void)
{
    void *memory = NULL;

    TRY(cudaMalloc(&memory, 1));
    TRY(cudaFree(memory));
    EXPECT(memory != NULL && (uintptr_t)memory % 256 == 0);
    return 0;
}

static int allocate_nothing(void)
{
    void *memory = pageable;

    TRY(cudaMalloc(&memory, 0));
    EXPECT(memory == NULL);
    TRY(cudaFree(NULL));
    return 0;
}

static int allocate_too_much(void)
{
    void *memory = NULL;

    TRY(cudaMalloc(&memory, (size_t)1 << 46));
    TRY(cudaFree(memory));
    return 0;
}

static int go_on_after_a_shortage(void)
{
    void *memory = NULL;

    EXPECT(cudaMalloc(&memory, (size_t)1 << 46) == cudaErrorMemoryAllocation);
    (void)cudaGetLastError();
    TRY(cudaGetLastError());
    return allocate_a_byte();
}

static int free_the_middle(void)
{
    TRY(cudaFree(bench.buffers[0] + 256));
    return 0;
}

static int clear_too_much(void)
{
    TRY(cudaMemsetAsync(bench.buffers[0], 0, BUFFER_BYTES + 1, bench.stream));
    return 0;
}

/* ---- Copies ---- */

static int change_pageable_memory_at_once(void)
{
    memset(pageable, 1, BYTES);
    TRY(upload(bench.buffers[0], pageable));
    memset(pageable, 2, BYTES);

    TRY(download(pageable, bench.buffers[0], bench.stream));
    EXPECT(is_all(pageable, 1));
    return 0;
}

static int copy_at_odd_addresses(void)
{
    memset(bench.pinned + 1, 3, BYTES);
    TRY(upload(bench.buffers[0] + 3, bench.pinned + 1));
    TRY(cudaMemcpyAsync(bench.buffers[1] + 5, bench.buffers[0] + 3, BYTES, cudaMemcpyDeviceToDevice,
                        bench.stream));

    TRY(download(bench.pinned + BYTES + 7, bench.buffers[1] + 5, bench.stream));
    EXPECT(is_all(bench.pinned + BYTES + 7, 3));
    return 0;
}

static int copy_onto_itself(void)
{
    TRY(cudaMemcpyAsync(bench.buffers[0], bench.buffers[0] + 1, BYTES, cudaMemcpyDeviceToDevice,
                        bench.stream));
    return 0;
}

static int copy_the_wrong_way(void)
{
    TRY(upload(pageable, bench.buffers[0]));
    return 0;
}

static int copy_past_pinned_memory(void)
{
    TRY(upload(bench.buffers[0], bench.pinned + BUFFER_BYTES - 1));
    return 0;
}

/* ---- Pinning ---- */

static int download_into_registered_memory(void)
{
    char *start = pageable + 24;

    TRY(cudaMemsetAsync(bench.buffers[0], 4, BYTES, bench.stream));
    TRY(cudaHostRegister(start, BYTES, cudaHostRegisterDefault));

    int status = download(start, bench.buffers[0], bench.stream);

    TRY(cudaHostUnregister(start));
    TRY(status);
    EXPECT(is_all(start, 4));
    return 0;
}

static int register_a_second_range(size_t offset)
{
    TRY(cudaHostRegister(pageable, PAGE_BYTES + 64, cudaHostRegisterDefault));

    cudaError_t second = cudaHostRegister(pageable + offset, BYTES, cudaHostRegisterDefault);

    if (second == cudaSuccess)
        TRY(cudaHostUnregister(pageable + offset));
    TRY(cudaHostUnregister(pageable));
    TRY(second);
    return 0;
}

static int register_neighbours(void)
{
    return register_a_second_range(PAGE_BYTES + 64);
}

static int register_twice(void)
{
    return register_a_second_range(PAGE_BYTES);
}

static int unregister_pageable_memory(void)
{
    TRY(cudaHostUnregister(pageable));
    return 0;
}

static int free_pinned_memory_in_use(void)
{
    TRY(upload(bench.buffers[0], bench.pinned));
    TRY(cudaFreeHost(bench.pinned));
    return 0;
}

static int pin_mapped_memory(void)
{
    void *memory = NULL;

    TRY(cudaHostAlloc(&memory, BYTES, cudaHostAllocMapped));
    return 0;
}

/* ---- Streams and events ---- */

static int use_the_highest_priority(void)
{
    cudaStream_t stream = NULL;
    int least = 0;
    int greatest = 0;

    TRY(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    EXPECT(greatest <= least);
    TRY(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest));
    TRY(cudaStreamQuery(stream));
    TRY(cudaStreamDestroy(stream));
    return 0;
}

static int use_a_new_event(void)
{
    cudaEvent_t event = NULL;

    TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    TRY(cudaEventQuery(event));
    TRY(cudaStreamWaitEvent(bench.stream, event, 0));
    TRY(settle(bench.stream));
    TRY(cudaEventDestroy(event));
    return 0;
}

static int set_and_follow(cudaEvent_t event, char value)
{
    TRY(cudaMemsetAsync(bench.buffers[0], value, BUFFER_BYTES, bench.stream));
    TRY(cudaEventRecord(event, bench.stream));
    TRY(cudaStreamWaitEvent(bench.other_stream, event, 0));
    return 0;
}

static int record_again_after_a_wait(void)
{
    TRY(set_and_follow(bench.event, 5));
    TRY(cudaEventRecord(bench.event, bench.other_stream));

    TRY(download(bench.pinned, bench.buffers[0], bench.other_stream));
    TRY(cudaEventQuery(bench.event));
    EXPECT(is_all(bench.pinned, 5));
    return 0;
}

static int destroy_an_awaited_event(void)
{
    cudaEvent_t event = NULL;

    TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    TRY(set_and_follow(event, 6));
    TRY(cudaEventDestroy(event));

    TRY(download(bench.pinned, bench.buffers[0], bench.other_stream));
    EXPECT(is_all(bench.pinned, 6));
    return 0;
}

static int destroy_a_busy_stream(void)
{
    cudaStream_t stream = NULL;

    TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    TRY(cudaMemsetAsync(bench.buffers[0], 0, BYTES, stream));
    TRY(cudaStreamDestroy(stream));
    return 0;
}

static int give_a_stream_unknown_flags(void)
{
    cudaStream_t stream = NULL;

    TRY(cudaStreamCreateWithFlags(&stream, 0x40));
    TRY(cudaStreamDestroy(stream));
    return 0;
}

static int use_the_default_stream(void)
{
    TRY(cudaMemsetAsync(bench.buffers[0], 0, BYTES, NULL));
    return 0;
}

static int create_a_timer(void)
{
    cudaEvent_t event = NULL;

    TRY(cudaEventCreateWithFlags(&event, cudaEventDefault));
    return 0;
}

#define ROW(function, verdict, refusal, documented)                                                \
    {                                                                                              \
        {#function, verdict, refusal}, function, documented                                        \
    }

static const struct {
    struct rule rule;
    int (*attempt)(void);
    cudaError_t documented;
} rows[] = {
    ROW(ask_for_properties, BOTH_ACCEPT, NULL, 0),
    ROW(select_a_missing_gpu, BOTH_REJECT, "which is not there", cudaErrorInvalidDevice),
    ROW(ask_for_the_warp_size, DOUBLE_REJECTS, "of a GPU", 0),

    ROW(allocate_a_byte, BOTH_ACCEPT, NULL, 0),
    ROW(allocate_nothing, BOTH_ACCEPT, NULL, 0),
    ROW(allocate_too_much, BOTH_REJECT, NULL, cudaErrorMemoryAllocation),
    ROW(go_on_after_a_shortage, BOTH_ACCEPT, NULL, 0),
    ROW(free_the_middle, DOUBLE_REJECTS, "not an allocation", 0),
    ROW(clear_too_much, DOUBLE_REJECTS, "outside device memory", 0),

    ROW(change_pageable_memory_at_once, BOTH_ACCEPT, NULL, 0),
    ROW(copy_at_odd_addresses, BOTH_ACCEPT, NULL, 0),
    ROW(copy_onto_itself, DOUBLE_REJECTS, "onto itself", 0),
    ROW(copy_the_wrong_way, DOUBLE_REJECTS, "outside device memory", 0),
    ROW(copy_past_pinned_memory, DOUBLE_REJECTS, "the edge of pinned memory", 0),

    ROW(download_into_registered_memory, BOTH_ACCEPT, NULL, 0),
    ROW(register_neighbours, BOTH_ACCEPT, NULL, 0),
    ROW(register_twice, BOTH_REJECT, "twice", cudaErrorHostMemoryAlreadyRegistered),
    ROW(unregister_pageable_memory, BOTH_REJECT, "not pinned", cudaErrorHostMemoryNotRegistered),
    ROW(free_pinned_memory_in_use, DOUBLE_REJECTS, "a copy has yet to use", 0),
    ROW(pin_mapped_memory, DOUBLE_REJECTS, "mapped", 0),

    ROW(use_the_highest_priority, BOTH_ACCEPT, NULL, 0),
    ROW(use_a_new_event, BOTH_ACCEPT, NULL, 0),
    ROW(record_again_after_a_wait, BOTH_ACCEPT, NULL, 0),
    ROW(destroy_an_awaited_event, BOTH_ACCEPT, NULL, 0),
    ROW(destroy_a_busy_stream, DOUBLE_REJECTS, "a busy stream", 0),
    ROW(give_a_stream_unknown_flags, BOTH_REJECT, "flags", cudaErrorInvalidValue),
    ROW(use_the_default_stream, DOUBLE_REJECTS, "the default stream", 0),
    ROW(create_a_timer, DOUBLE_REJECTS, "more than order work", 0),
};

void check_runtime_rules(void)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (begin_row(&rows[i].rule))
            judge(&rows[i].rule, rows[i].attempt(), (int)rows[i].documented);
}
