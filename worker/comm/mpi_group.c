#include "worker/comm/mpi_group.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"

/* MPI counts in an int, so anything larger goes in pieces. */
#define PIECE_ITEMS (1 << 28)

#define CHUNK_FLOATS (1 << 16)

/* Below this, latency counts for more than bytes, and MPI's own sum takes fewer rounds. */
#define LEAST_SHARE_FLOATS (1 << 12)

enum {
    PARCEL_TAG,
    SUM_TAG,
};

struct mpi_group {
    struct communicator base;
    MPI_Comm comm;
    float terms[CHUNK_FLOATS];
    MPI_Request requests[]; /* [2 size] */
};

static MPI_Comm comm_of(const struct communicator *group)
{
    return ((const struct mpi_group *)group)->comm;
}

static int check(int status, const char *call, struct pt_error *err)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;

    if (status == MPI_SUCCESS)
        return 0;

    MPI_Error_string(status, text, &length);
    return pt_fail(err, "%s: %s", call, text);
}

/* Open MPI also multiplies a share by the number of ranks in an int. */
static bool fits_one_call(const struct communicator *group, size_t items_per_rank)
{
    return items_per_rank <= (size_t)(INT_MAX / group->size);
}

static void add_terms(float *restrict sums, const float *restrict terms, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += terms[i];
}

/* Sends one chunk of another rank's row to that rank, and adds what comes for that of its own. */
static int trade_chunk(struct mpi_group *group, float *values, size_t row_floats, struct span chunk,
                       int distance, struct pt_error *err)
{
    int rank = group->base.rank;
    int to = (rank + distance) % group->base.size;
    int from = (rank + group->base.size - distance) % group->base.size;
    int status = MPI_Sendrecv(values + (size_t)to * row_floats + chunk.first, (int)chunk.count,
                              MPI_FLOAT, to, SUM_TAG, group->terms, (int)chunk.count, MPI_FLOAT,
                              from, SUM_TAG, group->comm, MPI_STATUS_IGNORE);

    if (check(status, "MPI_Sendrecv", err) < 0)
        return -1;

    add_terms(values + (size_t)rank * row_floats + chunk.first, group->terms, chunk.count);
    return 0;
}

/* Open MPI's own sums allocate room for the whole array at every call, and pass over it several
 * times. Here each term is read once, and is added while it is in the cache. */
static int reduce_scatter(struct communicator *group, float *values, size_t count_per_rank,
                          struct pt_error *err)
{
    for (int64_t i = 0; i < divide_up((int64_t)count_per_rank, CHUNK_FLOATS); i++) {
        struct span chunk = span_block((int64_t)count_per_rank, CHUNK_FLOATS, i);

        for (int distance = 1; distance < group->size; distance++)
            if (trade_chunk((struct mpi_group *)group, values, count_per_rank, chunk, distance,
                            err) < 0)
                return -1;
    }
    return 0;
}

/* How much of `bytes` goes in the piece that starts at `done`. */
static int piece_at(size_t done, size_t bytes)
{
    return done < bytes ? (int)smaller((int64_t)(bytes - done), PIECE_ITEMS) : 0;
}

static int broadcast(struct communicator *group, void *data, size_t bytes, int root,
                     struct pt_error *err)
{
    for (size_t done = 0; done < bytes; done += PIECE_ITEMS) {
        int piece = piece_at(done, bytes);
        int status = MPI_Bcast((char *)data + done, piece, MPI_BYTE, root, comm_of(group));

        if (check(status, "MPI_Bcast", err) < 0)
            return -1;
    }
    return 0;
}

static int gather_in_turns(struct communicator *group, char *data, size_t bytes_per_rank,
                           struct pt_error *err)
{
    for (int root = 0; root < group->size; root++)
        if (broadcast(group, data + (size_t)root * bytes_per_rank, bytes_per_rank, root, err) < 0)
            return -1;
    return 0;
}

static int all_gather(struct communicator *group, void *data, size_t bytes_per_rank,
                      struct pt_error *err)
{
    if (!fits_one_call(group, bytes_per_rank))
        return gather_in_turns(group, data, bytes_per_rank, err);

    int status = MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data, (int)bytes_per_rank,
                               MPI_BYTE, comm_of(group));

    return check(status, "MPI_Allgather", err);
}

static int sum_few(struct communicator *group, float *values, size_t count, struct pt_error *err)
{
    int status =
        MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM, comm_of(group));

    return check(status, "MPI_Allreduce", err);
}

static int all_reduce(struct communicator *group, float *values, size_t count, struct pt_error *err)
{
    size_t share = count / (size_t)group->size;
    size_t rest = count % (size_t)group->size;

    if (share < LEAST_SHARE_FLOATS)
        return sum_few(group, values, count, err);
    if (reduce_scatter(group, values, share, err) < 0 ||
        all_gather(group, values, share * sizeof *values, err) < 0)
        return -1;
    return rest > 0 ? sum_few(group, values + count - rest, rest, err) : 0;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow requests through loops
/* Starts one piece of every parcel. Returns the number of requests. */
static int post_pieces(struct mpi_group *group, const struct parcel *parcels, size_t done,
                       struct pt_error *err)
{
    int count = 0;

    for (int peer = 0; peer < group->base.size; peer++) {
        const struct parcel *parcel = &parcels[peer];
        int received = piece_at(done, parcel->received_bytes);
        int sent = piece_at(done, parcel->sent_bytes);
        int status = MPI_SUCCESS;

        if (received > 0)
            status = MPI_Irecv((char *)parcel->received + done, received, MPI_BYTE, peer,
                               PARCEL_TAG, group->comm, &group->requests[count++]);
        if (sent > 0 && status == MPI_SUCCESS)
            status = MPI_Isend((const char *)parcel->sent + done, sent, MPI_BYTE, peer, PARCEL_TAG,
                               group->comm, &group->requests[count++]);
        if (check(status, "MPI_Irecv or MPI_Isend", err) < 0)
            return -1;
    }
    return count;
}

/* Each wait moves all requests on. MPI_Waitall would do the same, but crashes clang-tidy 14. */
static int await_pieces(struct mpi_group *group, int count, struct pt_error *err)
{
    for (int i = 0; i < count; i++)
        if (check(MPI_Wait(&group->requests[i], MPI_STATUS_IGNORE), "MPI_Wait", err) < 0)
            return -1;
    return 0;
}

/* MPI_Alltoallv would limit the offsets to an int too. And this way, a rank waits only for those
 * that it trades with. */
static int all_to_all(struct communicator *base, const struct parcel *parcels, struct pt_error *err)
{
    struct mpi_group *group = (struct mpi_group *)base;

    for (size_t done = 0;; done += PIECE_ITEMS) {
        int count = post_pieces(group, parcels, done, err);

        if (count <= 0)
            return count;
        if (await_pieces(group, count, err) < 0)
            return -1;
    }
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static struct communicator *wrap(const struct collectives *collectives, MPI_Comm comm, int rank,
                                 int size, struct pt_error *err)
{
    size_t request_bytes = 2 * (size_t)size * sizeof(MPI_Request);
    struct mpi_group *group = memory_allocate(1, sizeof *group + request_bytes, err);

    if (group == NULL)
        return NULL;

    group->base = (struct communicator){.collectives = collectives, .rank = rank, .size = size};
    group->comm = comm;
    return &group->base;
}

/* The subgroup inherits the handler that returns errors. */
static struct communicator *split(struct communicator *group, struct membership membership,
                                  struct pt_error *err)
{
    MPI_Comm comm = MPI_COMM_NULL;
    int status = MPI_Comm_split(comm_of(group), membership.first_rank, membership.rank, &comm);

    if (check(status, "MPI_Comm_split", err) < 0)
        return NULL;
    return wrap(group->collectives, comm, membership.rank, membership.size, err);
}

static int leave(struct communicator *base, struct pt_error *err)
{
    struct mpi_group *group = (struct mpi_group *)base;

    if (group->comm != MPI_COMM_WORLD)
        return check(MPI_Comm_free(&group->comm), "MPI_Comm_free", err);
    return MPI_Finalize() == MPI_SUCCESS ? 0 : pt_fail(err, "MPI_Finalize failed");
}

static void destroy(struct communicator *group)
{
    free(group);
}

static const struct collectives mpi_collectives = {
    .all_reduce = all_reduce,
    .reduce_scatter = reduce_scatter,
    .all_gather = all_gather,
    .broadcast = broadcast,
    .all_to_all = all_to_all,
    .split = split,
    .leave = leave,
    .destroy = destroy,
};

/* An Open MPI that does not recognise its launcher makes each rank a world of its own, and says
 * nothing. Each would then train alone, on a share of the batch. */
static int check_world(int rank, int size, struct pt_error *err)
{
    int world_rank = -1;
    int world_size = -1;

    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (world_rank != rank || world_size != size)
        return pt_fail(err,
                       "Open MPI takes rank %d of %d for rank %d of %d; it has to be built with "
                       "the launcher's PMIx",
                       rank, size, world_rank, world_size);
    return 0;
}

struct communicator *mpi_group_join(int rank, int size, struct pt_error *err)
{
    int provided = 0;

    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS) {
        pt_fail(err, "Open MPI could not start; its reason is in the rank's log");
        return NULL;
    }

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (check_world(rank, size, err) < 0)
        return NULL;
    return wrap(&mpi_collectives, MPI_COMM_WORLD, rank, size, err);
}
