/* The double of NCCL, between the processes of one machine. It knows non-blocking communicators,
 * sums of fp32, moves of fp32 or bytes, and groups of sends and receives in one stream.
 *
 * Every call is still in progress when it returns, and takes effect when its status is asked for.
 * A communicator's collectives run in the order of their calls, whatever their streams.
 * Those of two communicators have no order, and one keeps the other waiting until it is done.
 * A collective that fails stalls its stream for ever. */
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tests/cuda_host/doubles/board.h"
#include "tests/cuda_host/doubles/counts.h"
#include "tests/cuda_host/doubles/memory.h"
#include "tests/cuda_host/doubles/runtime.h"

using namespace host;

namespace
{

constexpr int EVERY_RANK = -1;

/* Collectives in a stream may outlive the communicator, so they share this with it. */
struct Group {
    Board board;
    int rank = 0;
    int size = 0;
    int gpu = 0;
    ncclResult_t failure = ncclSuccess;
    bool finalized = false;
};

/* Returns false on a failure, with the refusal noted. */
using Step = std::function<bool(Group &)>;

/* Shows that all ranks are in the same call. Real ones would hang, or mix their data up. */
bool agree(Group &group, const std::string &call)
{
    Board::Seat &own = group.board.seat(group.rank);
    bool agreed = true;

    snprintf(own.call, sizeof own.call, "%s", call.c_str());
    if (!group.board.meet())
        return false;

    for (int rank = 0; rank < group.size && agreed; rank++)
        if (call != group.board.seat(rank).call)
            agreed = refuse(false, "mismatched collectives: rank %d is in %s, and rank %d in %s",
                            group.rank, own.call, rank, group.board.seat(rank).call);
    return group.board.meet() && agreed;
}

/* Shows `from` to the others a window at a time, and calls take(offset, bytes) for each. A rank
 * with nothing to show passes NULL. */
bool exchange(Group &group, const void *from, size_t bytes,
              const std::function<void(size_t, size_t)> &take)
{
    for (size_t offset = 0; offset < bytes; offset += Board::WINDOW_BYTES) {
        size_t part = std::min(Board::WINDOW_BYTES, bytes - offset);

        if (from != nullptr)
            memcpy(group.board.seat(group.rank).window, (const char *)from + offset, part);
        if (!group.board.meet())
            return false;
        take(offset, part);
        if (!group.board.meet())
            return false;
    }
    return true;
}

/* In the order of the ranks. */
bool sum(Group &group, const float *from, float *to, size_t count, int receiver)
{
    return exchange(group, from, count * sizeof(float), [&](size_t offset, size_t bytes) {
        if (receiver != EVERY_RANK && receiver != group.rank)
            return;

        float *sums = to + offset / sizeof(float);

        memcpy(sums, group.board.seat(0).window, bytes);
        for (int rank = 1; rank < group.size; rank++) {
            const auto *values = (const float *)group.board.seat(rank).window;

            std::transform(sums, sums + bytes / sizeof(float), values, sums, std::plus<>());
        }
    });
}

bool spread(Group &group, const void *from, void *to, size_t bytes, int sender)
{
    return exchange(group, sender == group.rank ? from : nullptr, bytes,
                    [&](size_t offset, size_t part) {
                        memcpy((char *)to + offset, group.board.seat(sender).window, part);
                    });
}

bool join(Group &group, const Board::Address &address)
{
    if (!group.board.join(address, group.rank, group.size))
        return false;

    group.board.seat(group.rank).gpu = group.gpu;
    if (!agree(group, "joining " + std::to_string(group.size) + " ranks"))
        return false;
    Board::withdraw(address);

    for (int rank = 0; rank < group.size; rank++)
        if (rank != group.rank && group.board.seat(rank).gpu == group.gpu)
            return refuse(false, "ranks %d and %d on the same GPU", group.rank, rank);
    return true;
}

/* The two may be apart, or the part may be at its own place in the whole. */
ncclResult_t check_buffers(const void *whole, size_t whole_bytes, const void *part,
                           size_t part_bytes, size_t place)
{
    if (part_bytes == 0)
        return ncclSuccess;
    if (!is_device_range(whole, whole_bytes) || !is_device_range(part, part_bytes))
        return refuse(ncclInvalidArgument, "a buffer that reaches outside device memory");
    if (overlap(whole, whole_bytes, part, part_bytes) && part != (const char *)whole + place)
        return refuse(ncclInvalidArgument, "buffers that overlap, but not in place");
    return ncclSuccess;
}

ncclResult_t check_sum(ncclDataType_t type, ncclRedOp_t operation)
{
    if (type != ncclFloat32 || operation != ncclSum)
        return refuse(ncclInvalidArgument, "a reduction other than a sum of fp32");
    return ncclSuccess;
}

ncclResult_t measure(size_t count, ncclDataType_t type, size_t *bytes)
{
    if (type != ncclFloat32 && type != ncclUint8)
        return refuse(ncclInvalidArgument, "a type other than fp32 or bytes");

    *bytes = count * (type == ncclFloat32 ? sizeof(float) : 1);
    return ncclSuccess;
}

std::string describe(const char *name, size_t count, ncclDataType_t type)
{
    return name + (" of " + std::to_string(count)) + (type == ncclFloat32 ? " floats" : " bytes");
}

} // namespace

struct ncclComm {
    std::shared_ptr<Group> group;
    Step pending;
    Mark latest; /* the end of its latest collective */
};

namespace
{

ncclResult_t begin(ncclComm_t comm, Step step)
{
    if (comm->group->failure != ncclSuccess)
        return comm->group->failure;
    if (comm->pending || comm->group->finalized)
        return refuse(ncclInvalidUsage, "a call while another is in progress, or after the last");

    comm->pending = std::move(step);
    return ncclInProgress;
}

ncclResult_t begin_in_stream(ncclComm_t comm, cudaStream_t stream, const std::string &call,
                             const Cost &cost, const Step &step)
{
    Work work = [group = comm->group, step] {
        if (group->failure == ncclSuccess && step(*group))
            return cudaSuccess;

        group->failure = ncclRemoteError;
        return cudaErrorNotReady;
    };

    return begin(comm, [=](Group &) {
        if (enqueue(stream, work, comm->latest) != cudaSuccess)
            return false;

        count("collective", call, cost);
        comm->latest = end_of(stream);
        return true;
    });
}

ncclResult_t begin_collective(ncclComm_t comm, cudaStream_t stream, const std::string &call,
                              const Cost &cost, const Step &move_data)
{
    return begin_in_stream(comm, stream, call, cost,
                           [=](Group &group) { return agree(group, call) && move_data(group); });
}

/* What has been asked for since ncclGroupStart. */
struct Bundle {
    bool is_open = false;
    ncclComm_t comm = nullptr;
    cudaStream_t stream = nullptr;
    std::vector<Board::Transfer> transfers;
} bundle;

ncclResult_t check_against_bundle(const Board::Transfer &transfer)
{
    for (const Board::Transfer &other : bundle.transfers) {
        if (other.peer == transfer.peer && other.is_sent == transfer.is_sent)
            return refuse(ncclInvalidUsage, "two transfers of a group that go the same way");
        if (!(other.is_sent && transfer.is_sent) &&
            overlap(other.data, other.bytes, transfer.data, transfer.bytes))
            return refuse(ncclInvalidArgument, "receiving into another transfer's buffer");
    }
    return ncclSuccess;
}

ncclResult_t add_to_bundle(Board::Transfer transfer, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    const Group &group = *comm->group;

    if (!bundle.is_open)
        return refuse(ncclInvalidUsage, "a transfer outside a group, which may deadlock");
    if (bundle.comm != nullptr && (bundle.comm != comm || bundle.stream != stream))
        return refuse(ncclInvalidUsage, "a group of several communicators or streams");
    if (transfer.peer < 0 || transfer.peer >= group.size || transfer.peer == group.rank)
        return refuse(ncclInvalidArgument, "peer %d of rank %d", transfer.peer, group.rank);
    if (ncclResult_t status = measure(count, type, &transfer.bytes))
        return status;
    if (!is_device_range(transfer.data, transfer.bytes))
        return refuse(ncclInvalidArgument, "a buffer that reaches outside device memory");
    if (ncclResult_t status = check_against_bundle(transfer))
        return status;

    bundle.comm = comm;
    bundle.stream = stream;
    bundle.transfers.push_back(transfer);
    return ncclSuccess;
}

} // namespace

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSuccess ? "no error" : last_refusal();
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    Turn turn;
    Board::Address address = {};

    if (!Board::create(&address))
        return ncclSystemError;

    *uniqueId = {};
    memcpy(uniqueId, &address, sizeof address);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    Turn turn;
    Board::Address address = {};

    if (config == nullptr || config->blocking != 0)
        return refuse(ncclInvalidArgument, "a blocking communicator");
    if (rank < 0 || rank >= nranks || nranks > Board::MOST_MEMBERS)
        return refuse(ncclInvalidArgument, "rank %d of %d", rank, nranks);

    memcpy(&address, &commId, sizeof address);
    *comm = new ncclComm{std::make_shared<Group>(), nullptr, {}};
    (*comm)->group->rank = rank;
    (*comm)->group->size = nranks;
    (*comm)->group->gpu = current_physical_gpu();
    return begin(*comm, [address](Group &group) { return join(group, address); });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    Turn turn;
    Step step = std::exchange(comm->pending, nullptr);

    if (step && !step(*comm->group))
        comm->group->failure = ncclSystemError;

    *asyncError = comm->group->failure;
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    Turn turn;

    return begin(comm, [](Group &group) {
        group.finalized = cudaDeviceSynchronize() == cudaSuccess && agree(group, "leaving");
        return group.finalized;
    });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    Turn turn;

    if (!comm->group->finalized)
        return refuse(ncclInvalidUsage, "destroying before finalizing, which may block");

    delete comm;
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    Turn turn;
    size_t bytes = count * sizeof(float);

    if (ncclResult_t status = check_sum(datatype, op))
        return status;
    if (ncclResult_t status = check_buffers(sendbuff, bytes, recvbuff, bytes, 0))
        return status;

    return begin_collective(
        comm, stream, describe("all-reduce", count, datatype), {bytes, bytes}, [=](Group &group) {
            return sum(group, (const float *)sendbuff, (float *)recvbuff, count, EVERY_RANK);
        });
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream)
{
    Turn turn;
    size_t bytes = recvcount * sizeof(float);
    Step move_data = [=](Group &group) {
        for (int rank = 0; rank < group.size; rank++) {
            const float *row = (const float *)sendbuff + rank * recvcount;

            if (!sum(group, row, (float *)recvbuff, recvcount, rank))
                return false;
        }
        return true;
    };

    if (ncclResult_t status = check_sum(datatype, op))
        return status;
    if (ncclResult_t status = check_buffers(sendbuff, comm->group->size * bytes, recvbuff, bytes,
                                            comm->group->rank * bytes))
        return status;
    return begin_collective(comm, stream, describe("reduce-scatter", recvcount, datatype),
                            {comm->group->size * bytes, bytes}, move_data);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    Turn turn;
    size_t bytes = 0;

    if (ncclResult_t status = measure(sendcount, datatype, &bytes))
        return status;
    if (ncclResult_t status = check_buffers(recvbuff, comm->group->size * bytes, sendbuff, bytes,
                                            comm->group->rank * bytes))
        return status;

    Step move_data = [=](Group &group) {
        for (int rank = 0; rank < group.size; rank++)
            if (!spread(group, sendbuff, (char *)recvbuff + rank * bytes, bytes, rank))
                return false;
        return true;
    };

    return begin_collective(comm, stream, describe("all-gather", sendcount, datatype),
                            {bytes, comm->group->size * bytes}, move_data);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    Turn turn;
    std::string call = describe("broadcast", count, datatype) + " from " + std::to_string(root);
    const void *from = root == comm->group->rank ? sendbuff : recvbuff;
    size_t bytes = 0;

    if (root < 0 || root >= comm->group->size)
        return refuse(ncclInvalidArgument, "root %d of %d ranks", root, comm->group->size);
    if (ncclResult_t status = measure(count, datatype, &bytes))
        return status;
    if (ncclResult_t status = check_buffers(from, bytes, recvbuff, bytes, 0))
        return status;

    Cost cost = root == comm->group->rank ? Cost{bytes, 0} : Cost{0, bytes};

    return begin_collective(comm, stream, call, cost, [=](Group &group) {
        return spread(group, from, recvbuff, bytes, root);
    });
}

ncclResult_t ncclGroupStart()
{
    Turn turn;

    if (std::exchange(bundle.is_open, true))
        return refuse(ncclInvalidUsage, "a group within a group");
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    Turn turn;

    return add_to_bundle({peer, true, (char *)sendbuff, 0}, count, datatype, comm, stream);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    Turn turn;

    return add_to_bundle({peer, false, (char *)recvbuff, 0}, count, datatype, comm, stream);
}

ncclResult_t ncclGroupEnd()
{
    Turn turn;
    Bundle closed = std::exchange(bundle, {});
    Cost cost;

    if (!closed.is_open)
        return refuse(ncclInvalidUsage, "the end of a group that has not started");
    if (closed.transfers.empty())
        return ncclSuccess;

    for (const Board::Transfer &transfer : closed.transfers)
        (transfer.is_sent ? cost.read_bytes : cost.written_bytes) += transfer.bytes;

    return begin_in_stream(closed.comm, closed.stream, "sends and receives", cost,
                           [closed](Group &group) { return group.board.trade(closed.transfers); });
}
