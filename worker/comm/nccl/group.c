/* The communicator is non-blocking, so that every wait for it has a deadline. It is never aborted:
 * ncclCommAbort waits for the peers on its machine, which would keep a rank from saying why it
 * failed. The end of the process frees it instead. */
#include "worker/comm/nccl/group.h"

#include <assert.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "base/memory.h"
#include "worker/engine/cuda/cuda.h"

static_assert(sizeof(struct group_ticket) == sizeof(ncclUniqueId), "a ticket is a unique id");

struct nccl_group {
    struct communicator base;
    struct device *device;
    struct cuda_watch watch;
    ncclComm_t comm; /* NULL after leaving */
    bool failed;
    struct pt_error failure;
};

static int fail(ncclResult_t status, const char *what, struct pt_error *err)
{
    return pt_fail(err, "NCCL: %s: %s; NCCL_DEBUG=WARN puts more in the rank's log", what,
                   ncclGetErrorString(status));
}

static ncclResult_t current_status(const struct nccl_group *group)
{
    ncclResult_t status = ncclSuccess;
    ncclResult_t query = ncclCommGetAsyncError(group->comm, &status);

    return query == ncclSuccess ? status : query;
}

/* Sees a call through. A collective is then in the stream, ahead of any later kernel. */
static int complete(struct nccl_group *group, ncclResult_t status, const char *what,
                    struct pt_error *err)
{
    double since_s = machine_time_s();

    while (status == ncclInProgress && cuda_be_patient(group->device, since_s, err) == 0)
        status = current_status(group);
    if (status == ncclSuccess)
        return 0;

    if (status == ncclInProgress)
        pt_wrap(err, "NCCL: %s", what);
    else
        fail(status, what, err);

    group->failed = true;
    group->failure = *err;
    return -1;
}

static int check_health(void *context, struct pt_error *err)
{
    struct nccl_group *group = context;

    if (group->failed) {
        *err = group->failure;
        return -1;
    }
    return group->comm == NULL ? 0 : complete(group, current_status(group), "a collective", err);
}

/* NULL unless both the device and the group can go on. */
static cudaStream_t usable_stream(const struct nccl_group *group, struct pt_error *err)
{
    cudaStream_t stream = cuda_stream(group->device, err);

    if (stream != NULL && (group->comm == NULL || group->failed)) {
        pt_fail(err, "NCCL: this rank is no longer in the group");
        return NULL;
    }
    return stream;
}

static int all_reduce(struct communicator *base, float *values, size_t count, struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = usable_stream(group, err);

    if (stream == NULL)
        return -1;

    ncclResult_t status =
        ncclAllReduce(values, values, count, ncclFloat32, ncclSum, group->comm, stream);

    return complete(group, status, "all-reduce", err);
}

static int reduce_scatter(struct communicator *base, float *values, size_t count_per_rank,
                          struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = usable_stream(group, err);

    if (stream == NULL)
        return -1;

    float *own = values + (size_t)base->rank * count_per_rank;
    ncclResult_t status =
        ncclReduceScatter(values, own, count_per_rank, ncclFloat32, ncclSum, group->comm, stream);

    return complete(group, status, "reduce-scatter", err);
}

static int all_gather(struct communicator *base, void *data, size_t bytes_per_rank,
                      struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = usable_stream(group, err);

    if (stream == NULL)
        return -1;

    const char *own = (char *)data + (size_t)base->rank * bytes_per_rank;
    ncclResult_t status = ncclAllGather(own, data, bytes_per_rank, ncclUint8, group->comm, stream);

    return complete(group, status, "all-gather", err);
}

static int broadcast(struct communicator *base, void *data, size_t bytes, int root,
                     struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = usable_stream(group, err);

    if (stream == NULL)
        return -1;

    ncclResult_t status = ncclBroadcast(data, data, bytes, ncclUint8, root, group->comm, stream);

    return complete(group, status, "broadcast", err);
}

static int leave(struct communicator *base, struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;

    if (group->device->kernels->finish(group->device, err) < 0 || usable_stream(group, err) == NULL)
        return -1;
    if (complete(group, ncclCommFinalize(group->comm), "leaving", err) < 0)
        return -1;

    ncclResult_t status = ncclCommDestroy(group->comm);

    group->comm = NULL;
    return status == ncclSuccess ? 0 : fail(status, "leaving", err);
}

static void destroy(struct communicator *base)
{
    struct nccl_group *group = (struct nccl_group *)base;

    cuda_remove_watch(group->device, &group->watch);
    free(group);
}

static const struct collectives nccl_collectives = {
    .all_reduce = all_reduce,
    .reduce_scatter = reduce_scatter,
    .all_gather = all_gather,
    .broadcast = broadcast,
    .leave = leave,
    .destroy = destroy,
};

int nccl_create_ticket(struct group_ticket *ticket, struct pt_error *err)
{
    ncclUniqueId id;
    ncclResult_t status = ncclGetUniqueId(&id);

    if (status != ncclSuccess)
        return fail(status, "starting a group", err);

    memcpy(ticket, &id, sizeof id);
    return 0;
}

struct communicator *nccl_join(struct device *device, const struct group_ticket *ticket, int rank,
                               int size, struct pt_error *err)
{
    /* NCCL takes the thread's current GPU. */
    if (cuda_stream(device, err) == NULL)
        return NULL;

    struct nccl_group *group = memory_allocate(1, sizeof *group, err);

    if (group == NULL)
        return NULL;

    group->base =
        (struct communicator){.collectives = &nccl_collectives, .rank = rank, .size = size};
    group->device = device;
    group->watch = (struct cuda_watch){.check = check_health, .context = group};
    cuda_add_watch(device, &group->watch);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id;

    config.blocking = 0;
    memcpy(&id, ticket, sizeof id);

    ncclResult_t status = ncclCommInitRankConfig(&group->comm, size, id, rank, &config);

    /* Here, success may mean only that joining has begun. */
    if (complete(group, status == ncclSuccess ? ncclInProgress : status, "joining", err) < 0) {
        destroy(&group->base);
        return NULL;
    }
    return &group->base;
}
