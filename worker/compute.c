#include "worker/compute.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/comm/mpi_group.h"
#include "worker/cuda_module.h"
#include "worker/engine/cpu/cpu.h"
#include "worker/engine/device.h"
#include "worker/peers.h"

static struct device *open_device(const struct stage_job *job, struct pt_error *err)
{
    if (job->gpu < 0)
        return cpu_open(job->threads, err);

    const struct cuda_module *module = cuda_module_load(err);

    return module != NULL ? module->open(job->gpu, err) : NULL;
}

static struct communicator *join_nccl(struct device *device, const struct stage_job *job,
                                      struct pt_error *err)
{
    const struct cuda_module *module = cuda_module_load(err);
    struct group_ticket ticket = {{0}};

    if (module == NULL)
        return NULL;
    if (job->rank == 0 && module->create_ticket(&ticket, err) < 0)
        return NULL;
    if (peers_broadcast("nccl-ticket", &ticket, sizeof ticket, err) < 0)
        return NULL;
    return module->join(device, &ticket, job->rank, job->ranks, err);
}

int compute_open(struct compute *compute, const struct stage_job *job, struct pt_error *err)
{
    compute->device = open_device(job, err);
    if (compute->device == NULL)
        return -1;

    compute->alone.size = 1;
    if (job->ranks == 1)
        compute->group = &compute->alone;
    else if (job->gpu < 0)
        compute->group = mpi_group_join(job->rank, job->ranks, err);
    else
        compute->group = join_nccl(compute->device, job, err);

    if (compute->group == NULL)
        return -1;

    compute->group->reporter = job->reporter;
    return 0;
}

void *compute_gather(struct compute *compute, const void *own, size_t bytes, struct pt_error *err)
{
    struct device *device = compute->device;
    struct communicator *group = compute->group;
    size_t all_bytes = (size_t)group->size * bytes;
    char *room = device->kernels->allocate(device, all_bytes, err);
    void *all = room != NULL ? memory_allocate(1, all_bytes, err) : NULL;

    if (all != NULL) {
        device->kernels->upload(device, room + (size_t)group->rank * bytes, own, bytes);
        if (comm_all_gather(group, room, bytes, err) < 0 ||
            device_read(device, all, room, all_bytes, err) < 0) {
            free(all);
            all = NULL;
        }
    }

    device->kernels->release(device, room);
    return all;
}

int compute_follow_first(struct compute *compute, int64_t *value, struct pt_error *err)
{
    int64_t *all = compute_gather(compute, value, sizeof *value, err);

    if (all == NULL)
        return -1;

    *value = all[0];
    free(all);
    return 0;
}

int compute_leave(struct compute *compute, struct pt_error *err)
{
    return comm_leave(compute->group, err);
}

void compute_close(struct compute *compute)
{
    if (compute->group != NULL && compute->group != &compute->alone)
        comm_destroy(compute->group);
    if (compute->device != NULL)
        compute->device->kernels->close(compute->device);
}
