/* tests/cuda_host/doubles/board.h - memory where the processes of one group meet.
 *
 * It is a file without a name, which the others reach through its creator's /proc entry, so
 * nothing is left behind however they end. Each member holds a lock on a byte of it, and by that
 * the others tell a slow member from one that is gone.
 *
 * A function that fails returns false, and has noted a refusal. */
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <vector>

namespace host
{

class Board
{
public:
    static constexpr int MOST_MEMBERS = 16;
    static constexpr size_t WINDOW_BYTES = 64 << 10;

    struct Address {
        pid_t process;
        int descriptor;
        ino_t inode;
    };

    /* The way from one member to another. The sender may fill it while it is empty. */
    struct Letterbox {
        std::atomic<bool> is_full;
        size_t message_bytes; /* of all its windows together */
        char window[WINDOW_BYTES];
    };

    /* One message, to or from a peer. */
    struct Transfer {
        int peer;
        bool is_sent;
        char *data;
        size_t bytes;
        size_t done_bytes = 0;
    };

    /* A member writes only its own, and reads the others' between two meetings. Letterboxes need
     * no meeting. */
    struct Seat {
        std::atomic<uint64_t> meetings;
        int gpu;
        char call[96];
        alignas(float) char window[WINDOW_BYTES];
        Letterbox to[MOST_MEMBERS];
    };

    static bool create(Address *address);
    /* For once every member has joined. Does nothing outside the creator's process. */
    static void withdraw(const Address &address);

    Board() = default;
    ~Board();
    Board(const Board &) = delete;
    Board &operator=(const Board &) = delete;

    bool join(const Address &address, int rank, int size);
    /* Waits until every member has called this as often. */
    bool meet();
    /* Moves all of them at once, and waits until what it sends has been taken. There is at most one
     * for each peer and direction. */
    bool trade(std::vector<Transfer> transfers);

    Seat &seat(int rank)
    {
        return seats_[rank];
    }

private:
    bool is_present(int rank) const;
    bool wait_for(int rank, uint64_t meetings) const;
    Letterbox &box_of(const Transfer &transfer) const;
    bool is_over(const Transfer &transfer) const;
    bool can_advance(const Transfer &transfer) const;
    bool advance(Transfer &transfer) const;

    int descriptor_ = -1;
    int rank_ = 0;
    int size_ = 0;
    Seat *seats_ = nullptr;
};

} // namespace host
