#include "worker/comm/communicator.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "worker/engine/profile.h"

/* Whether the call has anything to exchange. The count of those that do tells which rank of a
 * stuck group never arrived. */
static bool begin_call(struct communicator *group, size_t amount)
{
    if (group->size == 1 || amount == 0)
        return false;

    reporter_collective_entered(group->reporter, group->stride > 0);
    profile_enter(group->profile);
    return true;
}

/* Follows a begin_call that was true, and passes the collective's status on. */
static int end_call(struct communicator *group, const char *collective, size_t bytes, int status)
{
    profile_leave(group->profile, collective, (struct work){.bytes = (double)bytes});
    return status;
}

int comm_all_reduce(struct communicator *group, float *values, size_t count, struct pt_error *err)
{
    if (!begin_call(group, count))
        return 0;
    return end_call(group, "all_reduce", count * sizeof *values,
                    group->collectives->all_reduce(group, values, count, err));
}

int comm_reduce_scatter(struct communicator *group, float *values, size_t count_per_rank,
                        struct pt_error *err)
{
    if (!begin_call(group, count_per_rank))
        return 0;
    return end_call(group, "reduce_scatter", (size_t)group->size * count_per_rank * sizeof *values,
                    group->collectives->reduce_scatter(group, values, count_per_rank, err));
}

int comm_all_gather(struct communicator *group, void *data, size_t bytes_per_rank,
                    struct pt_error *err)
{
    if (!begin_call(group, bytes_per_rank))
        return 0;
    return end_call(group, "all_gather", (size_t)group->size * bytes_per_rank,
                    group->collectives->all_gather(group, data, bytes_per_rank, err));
}

int comm_broadcast(struct communicator *group, void *data, size_t bytes, int root,
                   struct pt_error *err)
{
    if (!begin_call(group, bytes))
        return 0;
    return end_call(group, "broadcast", bytes,
                    group->collectives->broadcast(group, data, bytes, root, err));
}

int comm_all_to_all(struct communicator *group, const struct parcel *parcels, struct pt_error *err)
{
    assert(parcels[group->rank].sent_bytes == 0 && parcels[group->rank].received_bytes == 0);

    /* A rank cannot know whether the others have anything for each other. */
    if (!begin_call(group, 1))
        return 0;

    size_t bytes = 0;

    for (int peer = 0; peer < group->size; peer++)
        bytes += parcels[peer].sent_bytes;
    return end_call(group, "all_to_all", bytes,
                    group->collectives->all_to_all(group, parcels, err));
}

static struct communicator *create_subgroup(struct communicator *group, int size, int stride,
                                            struct pt_error *err)
{
    struct membership membership = {.rank = group->rank / stride % size, .size = size};

    membership.first_rank = group->rank - membership.rank * stride;
    if (begin_call(group, (size_t)size - 1)) {
        struct communicator *subgroup = group->collectives->split(group, membership, err);

        end_call(group, "split", 0, 0);
        return subgroup;
    }

    struct communicator *alone = memory_allocate(1, sizeof *alone, err);

    if (alone != NULL)
        alone->size = 1;
    return alone;
}

struct communicator *comm_split(struct communicator *group, int size, int stride,
                                struct pt_error *err)
{
    assert(size >= 1 && stride >= 1 && group->size % (size * stride) == 0);
    if (size == group->size)
        return group;

    for (struct communicator *made = group->subgroups; made != NULL; made = made->earlier)
        if (made->size == size && made->stride == stride)
            return made;

    struct communicator *subgroup = create_subgroup(group, size, stride, err);

    if (subgroup == NULL)
        return NULL;

    subgroup->reporter = group->reporter;
    subgroup->profile = group->profile;
    subgroup->stride = stride;
    subgroup->earlier = group->subgroups;
    group->subgroups = subgroup;
    return subgroup;
}

void comm_set_profile(struct communicator *group, struct profile *profile)
{
    group->profile = profile;
    for (struct communicator *each = group->subgroups; each != NULL; each = each->earlier)
        comm_set_profile(each, profile);
}

int comm_leave(struct communicator *group, struct pt_error *err)
{
    for (struct communicator *each = group->subgroups; each != NULL; each = each->earlier)
        if (comm_leave(each, err) < 0)
            return -1;
    return group->collectives != NULL ? group->collectives->leave(group, err) : 0;
}

void comm_destroy(struct communicator *group)
{
    while (group->subgroups != NULL) {
        struct communicator *subgroup = group->subgroups;

        group->subgroups = subgroup->earlier;
        comm_destroy(subgroup);
    }

    if (group->collectives != NULL)
        group->collectives->destroy(group);
    else
        free(group);
}
