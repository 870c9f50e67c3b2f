#include "tests/cuda_host/doubles/board.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>

#include "tests/cuda_host/doubles/runtime.h"

namespace host
{

namespace
{

using namespace std::chrono_literals;

constexpr size_t BOARD_BYTES = Board::MOST_MEMBERS * sizeof(Board::Seat);
/* Long enough for a loaded machine under the sanitizers. */
constexpr auto PATIENCE = 300s;

struct flock lock_of(int rank)
{
    struct flock lock = {};

    lock.l_type = F_WRLCK;
    lock.l_start = rank;
    lock.l_len = 1;
    return lock;
}

} // namespace

bool Board::create(Address *address)
{
    int descriptor = memfd_create("ptflow-nccl", MFD_CLOEXEC);
    struct stat status = {};

    if (descriptor >= 0 && ftruncate(descriptor, BOARD_BYTES) == 0 &&
        fstat(descriptor, &status) == 0) {
        *address = {getpid(), descriptor, status.st_ino};
        return true;
    }

    note_refusal("to go on without shared memory: %s", strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return false;
}

void Board::withdraw(const Address &address)
{
    if (address.process == getpid())
        close(address.descriptor);
}

/* The mapping holds the lock too. */
Board::~Board()
{
    if (seats_ != nullptr)
        munmap(seats_, BOARD_BYTES);
    if (descriptor_ >= 0)
        close(descriptor_);
}

bool Board::join(const Address &address, int rank, int size)
{
    std::string path =
        "/proc/" + std::to_string(address.process) + "/fd/" + std::to_string(address.descriptor);
    struct flock lock = lock_of(rank);
    struct stat status = {};

    if (stat(path.c_str(), &status) < 0 || status.st_ino != address.inode)
        return refuse(false, "an id that no live process of this machine has made");

    rank_ = rank;
    size_ = size;
    descriptor_ = open(path.c_str(), O_RDWR | O_CLOEXEC);

    void *mapping = mmap(nullptr, BOARD_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);

    if (mapping == MAP_FAILED)
        return refuse(false, "to go on without %s: %s", path.c_str(), strerror(errno));

    seats_ = (Seat *)mapping;
    if (fcntl(descriptor_, F_OFD_SETLK, &lock) < 0 || seats_[rank].meetings > 0)
        return refuse(false, "a second rank %d", rank);
    return true;
}

bool Board::is_present(int rank) const
{
    struct flock lock = lock_of(rank);

    return fcntl(descriptor_, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool Board::wait_for(int rank, uint64_t meetings) const
{
    const std::atomic<uint64_t> &attended = seats_[rank].meetings;
    auto deadline = std::chrono::steady_clock::now() + PATIENCE;

    for (auto pause = 10us; attended < meetings; pause = std::min(2 * pause, 1000us)) {
        /* It may have attended just before leaving, hence the second look. */
        if (attended > 0 && !is_present(rank) && attended < meetings)
            return refuse(false, "to wait for rank %d, which is gone", rank);
        if (std::chrono::steady_clock::now() > deadline)
            return refuse(false, "to wait any longer for rank %d", rank);
        std::this_thread::sleep_for(pause);
    }
    return true;
}

bool Board::meet()
{
    uint64_t meetings = ++seats_[rank_].meetings;

    for (int rank = 0; rank < size_; rank++)
        if (!wait_for(rank, meetings))
            return false;
    return true;
}

Board::Letterbox &Board::box_of(const Transfer &transfer) const
{
    return transfer.is_sent ? seats_[rank_].to[transfer.peer] : seats_[transfer.peer].to[rank_];
}

bool Board::is_over(const Transfer &transfer) const
{
    return transfer.done_bytes == transfer.bytes && !(transfer.is_sent && box_of(transfer).is_full);
}

bool Board::can_advance(const Transfer &transfer) const
{
    return transfer.done_bytes < transfer.bytes && box_of(transfer).is_full != transfer.is_sent;
}

bool Board::advance(Transfer &transfer) const
{
    Letterbox &box = box_of(transfer);
    size_t part = std::min(WINDOW_BYTES, transfer.bytes - transfer.done_bytes);

    if (transfer.is_sent) {
        box.message_bytes = transfer.bytes;
        memcpy(box.window, transfer.data + transfer.done_bytes, part);
    } else if (box.message_bytes == transfer.bytes) {
        memcpy(transfer.data + transfer.done_bytes, box.window, part);
    } else {
        return refuse(false, "mismatched transfers: rank %d sends %zu bytes, and rank %d takes %zu",
                      transfer.peer, box.message_bytes, rank_, transfer.bytes);
    }

    transfer.done_bytes += part;
    box.is_full = transfer.is_sent;
    return true;
}

bool Board::trade(std::vector<Transfer> transfers)
{
    auto deadline = std::chrono::steady_clock::now() + PATIENCE;

    for (auto pause = 10us;; pause = std::min(2 * pause, 1000us)) {
        bool all_over = true;

        for (Transfer &transfer : transfers) {
            /* Asked first, since the peer may do its part just before it leaves. */
            bool is_gone = !is_present(transfer.peer);

            if (can_advance(transfer)) {
                if (!advance(transfer))
                    return false;
                pause = 10us;
            } else if (is_gone && !is_over(transfer)) {
                return refuse(false, "to wait for rank %d, which is gone", transfer.peer);
            }
            all_over &= is_over(transfer);
        }

        if (all_over)
            return true;
        if (std::chrono::steady_clock::now() > deadline)
            return refuse(false, "to wait any longer for a transfer");
        std::this_thread::sleep_for(pause);
    }
}

} // namespace host
