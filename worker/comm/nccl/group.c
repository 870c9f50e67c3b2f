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

/* Two communicators that are at work on one GPU may deadlock. So within a family, of a group and
 * its subgroups, each collective waits for the one before. */
struct family {
    cudaEvent_t latest_end; /* NULL until there is a subgroup */
    cudaStream_t latest_stream;
};

struct nccl_group {
    struct communicator base;
    struct device *device;
    struct family *family; /* in the group that all the others came from */
    struct family own_family;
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

static int check_cuda(cudaError_t status, struct pt_error *err)
{
    if (status == cudaSuccess)
        return 0;
    return pt_fail(err, "NCCL: keeping collectives in order: %s", cudaGetErrorString(status));
}

/* The stream for the next collective, or NULL. */
static cudaStream_t begin(const struct nccl_group *group, struct pt_error *err)
{
    const struct family *family = group->family;
    cudaStream_t stream = usable_stream(group, err);

    if (stream == NULL || family->latest_stream == NULL || family->latest_stream == stream)
        return stream;
    return check_cuda(cudaStreamWaitEvent(stream, family->latest_end, 0), err) < 0 ? NULL : stream;
}

static int end(struct nccl_group *group, cudaStream_t stream, ncclResult_t status, const char *what,
               struct pt_error *err)
{
    struct family *family = group->family;

    if (complete(group, status, what, err) < 0)
        return -1;
    if (family->latest_end == NULL)
        return 0;

    family->latest_stream = stream;
    return check_cuda(cudaEventRecord(family->latest_end, stream), err);
}

static int all_reduce(struct communicator *base, float *values, size_t count, struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = begin(group, err);

    if (stream == NULL)
        return -1;

    ncclResult_t status =
        ncclAllReduce(values, values, count, ncclFloat32, ncclSum, group->comm, stream);

    return end(group, stream, status, "all-reduce", err);
}

static int reduce_scatter(struct communicator *base, float *values, size_t count_per_rank,
                          struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = begin(group, err);

    if (stream == NULL)
        return -1;

    float *own = values + (size_t)base->rank * count_per_rank;
    ncclResult_t status =
        ncclReduceScatter(values, own, count_per_rank, ncclFloat32, ncclSum, group->comm, stream);

    return end(group, stream, status, "reduce-scatter", err);
}

static int all_gather(struct communicator *base, void *data, size_t bytes_per_rank,
                      struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = begin(group, err);

    if (stream == NULL)
        return -1;

    const char *own = (char *)data + (size_t)base->rank * bytes_per_rank;
    ncclResult_t status = ncclAllGather(own, data, bytes_per_rank, ncclUint8, group->comm, stream);

    return end(group, stream, status, "all-gather", err);
}

static int broadcast(struct communicator *base, void *data, size_t bytes, int root,
                     struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = begin(group, err);

    if (stream == NULL)
        return -1;

    ncclResult_t status = ncclBroadcast(data, data, bytes, ncclUint8, root, group->comm, stream);

    return end(group, stream, status, "broadcast", err);
}

static bool is_accepted(ncclResult_t status)
{
    return status == ncclSuccess || status == ncclInProgress;
}

static ncclResult_t post(const struct nccl_group *group, const struct parcel *parcel, int peer,
                         cudaStream_t stream)
{
    ncclResult_t status = ncclSuccess;

    if (parcel->sent_bytes > 0)
        status = ncclSend(parcel->sent, parcel->sent_bytes, ncclUint8, peer, group->comm, stream);
    if (parcel->received_bytes > 0 && is_accepted(status))
        status = ncclRecv(parcel->received, parcel->received_bytes, ncclUint8, peer, group->comm,
                          stream);
    return status;
}

static int all_to_all(struct communicator *base, const struct parcel *parcels, struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaStream_t stream = begin(group, err);

    if (stream == NULL)
        return -1;

    ncclResult_t status = ncclGroupStart();

    if (status != ncclSuccess)
        return complete(group, status, "all-to-all", err);

    for (int peer = 0; peer < base->size && is_accepted(status); peer++)
        status = post(group, &parcels[peer], peer, stream);

    ncclResult_t ending = ncclGroupEnd();

    return end(group, stream, is_accepted(status) ? ending : status, "all-to-all", err);
}

/* Every rank brings a ticket, and takes that of `owner`. The device is idle afterwards. */
static int swap_tickets(struct nccl_group *group, struct group_ticket *ticket, int owner,
                        struct pt_error *err)
{
    struct device *device = group->device;
    const struct kernels *kernels = device->kernels;
    struct group_ticket *all =
        kernels->allocate(device, (size_t)group->base.size * sizeof *all, err);

    if (all == NULL)
        return -1;

    kernels->upload(device, all + group->base.rank, ticket, sizeof *ticket);

    int result = all_gather(&group->base, all, sizeof *all, err);

    if (result == 0) {
        kernels->download(device, ticket, all + owner, sizeof *ticket);
        result = kernels->finish(device, err);
    }
    kernels->release(device, all);
    return result;
}

/* A subgroup is joined like any other, which unlike ncclCommSplit needs no recent NCCL. */
static struct communicator *split(struct communicator *base, struct membership membership,
                                  struct pt_error *err)
{
    struct nccl_group *group = (struct nccl_group *)base;
    cudaEvent_t *event = &group->family->latest_end;
    struct group_ticket ticket = {{0}};

    if (membership.rank == 0 && nccl_create_ticket(&ticket, err) < 0)
        return NULL;
    if (swap_tickets(group, &ticket, membership.first_rank, err) < 0)
        return NULL;
    if (*event == NULL &&
        check_cuda(cudaEventCreateWithFlags(event, cudaEventDisableTiming), err) < 0)
        return NULL;

    struct communicator *subgroup =
        nccl_join(group->device, &ticket, membership.rank, membership.size, err);

    if (subgroup != NULL)
        ((struct nccl_group *)subgroup)->family = group->family;
    return subgroup;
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

    if (group->own_family.latest_end != NULL)
        (void)cudaEventDestroy(group->own_family.latest_end);
    cuda_remove_watch(group->device, &group->watch);
    free(group);
}

static const struct collectives nccl_collectives = {
    .all_reduce = all_reduce,
    .reduce_scatter = reduce_scatter,
    .all_gather = all_gather,
    .broadcast = broadcast,
    .all_to_all = all_to_all,
    .split = split,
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
    group->family = &group->own_family;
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
