/* The host module as ptflow meets it: through the loader, and with a process for each rank. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/support/test.h"
#include "worker/cuda_module.h"

#define MAX_RANKS 3
#define MAX_COUNT 40001 /* several of the double's windows */

struct rank {
    struct device *device;
    struct communicator *group;
    float *on_device; /* [MAX_RANKS, MAX_COUNT] */
};

static float on_host[MAX_RANKS * MAX_COUNT];

static const struct cuda_module *load(void)
{
    struct pt_error err;
    const struct cuda_module *module = cuda_module_load(&err);

    assert_made(module);
    return module;
}

static void play_rank(void (*play)(struct rank *), const struct group_ticket *ticket, int number,
                      int size)
{
    struct pt_error err;
    struct rank rank = {.device = load()->open(number, &err)};

    assert_made(rank.device);
    rank.group = load()->join(rank.device, ticket, number, size, &err);
    assert_made(rank.group);
    rank.on_device = rank.device->kernels->allocate(rank.device, sizeof on_host, &err);
    assert_made(rank.on_device);

    play(&rank);

    rank.group->collectives->destroy(rank.group);
    rank.device->kernels->release(rank.device, rank.on_device);
    rank.device->kernels->close(rank.device);
}

/* This process is rank 0. The others have to end with the given wait status. */
static void run_ranks(int size, void (*play)(struct rank *), int expected_status)
{
    struct group_ticket ticket;
    struct pt_error err;
    pid_t others[MAX_RANKS];

    assert_ok(load()->create_ticket(&ticket, &err));
    for (int number = 1; number < size; number++) {
        others[number] = check_fork();
        ck_assert_int_ge(others[number], 0);
        if (others[number] == 0) {
            play_rank(play, &ticket, number, size);
            _exit(0);
        }
    }
    play_rank(play, &ticket, 0, size);

    for (int number = 1; number < size; number++) {
        int status = -1;

        ck_assert_int_eq(waitpid(others[number], &status, 0), others[number]);
        ck_assert_int_eq(status, expected_status);
    }
}

/* Small integers, whose sums are exact. */
static float value_of(int rank, size_t place)
{
    return (float)(random_derive((uint64_t)rank, place) % 1000);
}

static float sum_of(int size, size_t place)
{
    float sum = 0;

    for (int rank = 0; rank < size; rank++)
        sum += value_of(rank, place);
    return sum;
}

static void fill(struct rank *rank)
{
    for (size_t i = 0; i < COUNT_OF(on_host); i++)
        on_host[i] = value_of(rank->group->rank, i);
    rank->device->kernels->upload(rank->device, rank->on_device, on_host, sizeof on_host);
}

static void fetch(struct rank *rank)
{
    struct pt_error err;

    rank->device->kernels->download(rank->device, on_host, rank->on_device, sizeof on_host);
    assert_ok(rank->device->kernels->finish(rank->device, &err));
}

static void expect(const char *collective, size_t place, float value)
{
    if (on_host[place] != value)
        ck_abort_msg("%s: [%zu] is %g, not %g", collective, place, on_host[place], value);
}

static void check_sums(struct rank *rank, size_t count)
{
    struct communicator *group = rank->group;
    size_t own = (size_t)group->rank * count;
    struct pt_error err;

    fill(rank);
    assert_ok(group->collectives->all_reduce(group, rank->on_device, count, &err));
    fetch(rank);
    for (size_t i = 0; i < count; i++)
        expect("all-reduce", i, sum_of(group->size, i));
    expect("all-reduce", count, value_of(group->rank, count));

    fill(rank);
    assert_ok(group->collectives->reduce_scatter(group, rank->on_device, count, &err));
    fetch(rank);
    for (size_t i = own; i < own + count; i++)
        expect("reduce-scatter", i, sum_of(group->size, i));
}

static void check_moves(struct rank *rank, size_t count)
{
    struct communicator *group = rank->group;
    size_t bytes = count * sizeof(float);
    int root = group->size - 1;
    struct pt_error err;

    fill(rank);
    assert_ok(group->collectives->all_gather(group, rank->on_device, bytes, &err));
    fetch(rank);
    for (size_t i = 0; i < (size_t)group->size * count; i++)
        expect("all-gather", i, value_of((int)(i / count), i));

    fill(rank);
    assert_ok(group->collectives->broadcast(group, rank->on_device, bytes, root, &err));
    fetch(rank);
    for (size_t i = 0; i <= count; i++)
        expect("broadcast", i, value_of(i < count ? root : group->rank, i));
}

static void use_every_collective(struct rank *rank)
{
    static const size_t counts[] = {0, 1, 77, MAX_COUNT};
    struct pt_error err;

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        check_sums(rank, counts[i]);
        check_moves(rank, counts[i]);
    }
    assert_ok(rank->group->collectives->leave(rank->group, &err));
}

START_TEST(collectives_give_the_right_values)
{
    run_ranks(_i, use_every_collective, 0);
}
END_TEST

/* Each rank's streams run in an order of their own, and the collectives still have to pair up. */
static void reduce_on_two_queues(struct rank *rank)
{
    static const char *const orders[MAX_RANKS] = {"forward", "reverse", "shuffled"};
    const struct kernels *kernels = rank->device->kernels;
    struct communicator *group = rank->group;
    const size_t count = 50;
    struct pt_error err;

    setenv("PTFLOW_HOST_ORDER", orders[group->rank], 1);
    fill(rank);
    kernels->follow(rank->device, QUEUE_REDUCE, QUEUE_COMPUTE);

    for (size_t i = 0; i < 4; i++) {
        kernels->use_queue(rank->device, i % 2 == 0 ? QUEUE_REDUCE : QUEUE_COMPUTE);
        assert_ok(group->collectives->all_reduce(group, rank->on_device + i * count, count, &err));
    }
    kernels->follow(rank->device, QUEUE_COMPUTE, QUEUE_REDUCE);
    fetch(rank);

    for (size_t i = 0; i < 4 * count; i++)
        expect("all-reduce", i, sum_of(group->size, i));
    assert_ok(group->collectives->leave(group, &err));
}

START_TEST(collectives_on_two_queues_keep_their_order)
{
    run_ranks(MAX_RANKS, reduce_on_two_queues, 0);
}
END_TEST

/* And that the failure is then the device's. */
static void assert_stalls(struct rank *rank, const char *reason)
{
    struct communicator *group = rank->group;
    struct pt_error err;

    ck_assert_int_eq(rank->device->kernels->finish(rank->device, &err), -1);
    assert_contains(err.text, reason);
    ck_assert_int_eq(group->collectives->all_reduce(group, rank->on_device, 1, &err), -1);
    assert_contains(err.text, reason);
}

static void differ_in_count(struct rank *rank)
{
    struct communicator *group = rank->group;
    struct pt_error err;

    assert_ok(group->collectives->all_reduce(group, rank->on_device, 5 + group->rank, &err));
    assert_stalls(rank, "mismatched collectives");
}

static void differ_in_kind(struct rank *rank)
{
    struct communicator *group = rank->group;
    struct pt_error err;

    if (group->rank == 0)
        assert_ok(group->collectives->all_reduce(group, rank->on_device, 4, &err));
    else
        assert_ok(group->collectives->reduce_scatter(group, rank->on_device, 4, &err));
    assert_stalls(rank, "mismatched collectives");
}

static void differ_in_root(struct rank *rank)
{
    struct communicator *group = rank->group;
    struct pt_error err;

    assert_ok(group->collectives->broadcast(group, rank->on_device, 4, group->rank, &err));
    assert_stalls(rank, "mismatched collectives");
}

static void differ_in_parcel(struct rank *rank)
{
    struct communicator *group = rank->group;
    struct parcel parcels[2] = {{0}};
    struct pt_error err;

    if (group->rank == 0)
        parcels[1] = (struct parcel){.sent = rank->on_device, .sent_bytes = 4};
    else
        parcels[0] = (struct parcel){.received = rank->on_device, .received_bytes = 8};

    assert_ok(group->collectives->all_to_all(group, parcels, &err));
    assert_stalls(rank, group->rank == 0 ? "rank 1, which is gone" : "mismatched transfers");
}

static void (*const mismatches[])(struct rank *) = {differ_in_count, differ_in_kind, differ_in_root,
                                                    differ_in_parcel};

START_TEST(mismatched_collectives_fail_on_every_rank)
{
    test_expect_leaks();
    run_ranks(2, mismatches[_i], 0);
}
END_TEST

static void lose_rank_1(struct rank *rank)
{
    struct pt_error err;

    if (rank->group->rank == 1)
        raise(SIGKILL);
    assert_ok(rank->group->collectives->all_reduce(rank->group, rank->on_device, 4, &err));
    assert_stalls(rank, "rank 1, which is gone");
}

START_TEST(a_killed_rank_ends_the_wait)
{
    test_expect_leaks();
    run_ranks(2, lose_rank_1, SIGKILL);
}
END_TEST

static void reduce_host_memory(struct rank *rank)
{
    struct pt_error err;

    ck_assert_int_eq(rank->group->collectives->all_reduce(rank->group, on_host, 4, &err), -1);
    assert_contains(err.text, "outside device memory");
}

START_TEST(a_collective_on_host_memory_is_refused)
{
    test_expect_leaks();
    run_ranks(1, reduce_host_memory, 0);
}
END_TEST

START_TEST(the_module_shows_what_it_is)
{
    struct pt_error err;
    struct device *device = load()->open(1, &err);

    assert_made(device);
    assert_contains(device->name, "emulation on the host, not a GPU");
    device->kernels->close(device);

    unsetenv("PTFLOW_HOST_GPUS");
    ck_assert_int_eq(cuda_count_gpus(&err), 2);
    ck_assert_ptr_null(load()->open(2, &err));
    assert_contains(err.text, "there is no GPU 2");

    setenv("PTFLOW_HOST_GPUS", "0", 1);
    ck_assert_int_eq(cuda_count_gpus(&err), -1);
    assert_contains(err.text, "--device cpu");
}
END_TEST

static const struct {
    const char *path;
    const char *complaint;
} wrong_modules[] = {
    {"missing.so", "$PTFLOW_CUDA_MODULE: there is no missing.so"},
    {"text.so", "cannot load the CUDA module"},
    {PTFLOW_BINARY_DIR "/tests/cuda_host/foreign.so", "is not ptflow's CUDA module"},
    {PTFLOW_BINARY_DIR "/tests/cuda_host/outdated.so", "has version 0, and this ptflow needs"},
};

START_TEST(the_loader_says_what_is_wrong)
{
    struct pt_error err;

    test_write_text("text.so", "no library\n");
    setenv("PTFLOW_CUDA_MODULE", wrong_modules[_i].path, 1);

    /* The second answer is the remembered one. */
    for (int i = 0; i < 2; i++) {
        err = (struct pt_error){0};
        ck_assert_int_eq(cuda_count_gpus(&err), -1);
        ck_assert_int_eq(err.kind, PT_BAD_INPUT);
        assert_contains(err.text, wrong_modules[_i].complaint);
    }
}
END_TEST

void test_add_cases(TCase *cases)
{
    setenv("PTFLOW_CUDA_MODULE", HOST_MODULE, 1);
    setenv("PTFLOW_HOST_GPUS", "3", 1);

    tcase_add_loop_test(cases, collectives_give_the_right_values, 1, MAX_RANKS + 1);
    tcase_add_test(cases, collectives_on_two_queues_keep_their_order);
    tcase_add_loop_test(cases, mismatched_collectives_fail_on_every_rank, 0, COUNT_OF(mismatches));
    tcase_add_test(cases, a_killed_rank_ends_the_wait);
    tcase_add_test(cases, a_collective_on_host_memory_is_refused);
    tcase_add_test(cases, the_module_shows_what_it_is);
    tcase_add_loop_test(cases, the_loader_says_what_is_wrong, 0, COUNT_OF(wrong_modules));
}
