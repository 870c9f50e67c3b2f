#include "base/chore.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/test.h"

static struct pt_error err;
static atomic_int threads;

struct tally {
    atomic_int turns;
    atomic_int thread;
};

static void count_thread(void)
{
    threads++;
}

static void count_turn(void *context)
{
    struct tally *tally = context;

    tally->thread = gettid();
    tally->turns++;
}

static const struct chore_type quick = {"counts", 10, count_turn, NULL};
static const struct chore_type slow = {"waits", 1000000, count_turn, count_thread};

static struct chore *start_and_await(struct tally *tally)
{
    struct chore *chore = chore_start(&quick, tally, &err);

    while (chore != NULL && tally->turns < 3)
        usleep(1000);
    return chore;
}

START_TEST(a_stopped_chore_has_no_turn_and_its_thread_ends)
{
    for (int round = 0; round < 2; round++) {
        struct tally tally = {0};
        struct chore *chore = start_and_await(&tally);

        assert_made(chore);
        chore_stop(chore);

        int turns = tally.turns;

        while (tgkill(getpid(), tally.thread, 0) == 0)
            usleep(1000);
        ck_assert_int_eq(tally.turns, turns);
    }
}
END_TEST

START_TEST(only_a_stopped_chore_gives_its_thread_away)
{
    struct tally tally = {0};
    struct chore *first = chore_start(&slow, &tally, &err);
    struct chore *second = chore_start(&slow, &tally, &err);

    ck_assert(first != NULL && second != NULL && first != second);
    chore_stop(first);
    ck_assert_ptr_eq(chore_start(&slow, &tally, &err), first);

    while (threads < 2)
        usleep(1000);
    usleep(10000);
    ck_assert_int_eq(threads, 2);
}
END_TEST

START_TEST(a_thread_that_is_taken_over_serves_the_new_chore_alone)
{
    struct tally before = {0};
    struct tally after = {0};
    struct chore *chore = start_and_await(&before);

    assert_made(chore);
    chore_stop(chore);

    int turns = before.turns;

    chore = start_and_await(&after);
    assert_made(chore);
    chore_stop(chore);
    ck_assert_int_eq(before.turns, turns);
}
END_TEST

static bool takes_turns_without(const struct chore *spare)
{
    static struct tally tally;
    const struct chore *own = chore_start(&slow, &tally, &err);

    return own != NULL && own != spare && start_and_await(&tally) != NULL;
}

START_TEST(a_forked_child_starts_its_own_thread)
{
    struct tally tally = {0};
    struct chore *spare = chore_start(&slow, &tally, &err);
    int status = -1;

    assert_made(spare);
    chore_stop(spare);

    pid_t child = fork();

    if (child == 0)
        _exit(takes_turns_without(spare) ? 0 : 1);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_stopped_chore_has_no_turn_and_its_thread_ends);
    tcase_add_test(cases, only_a_stopped_chore_gives_its_thread_away);
    tcase_add_test(cases, a_thread_that_is_taken_over_serves_the_new_chore_alone);
    tcase_add_test(cases, a_forked_child_starts_its_own_thread);
}
