#include "base/pool.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/thread.h"
#include "tests/support/test.h"

enum {
    ITEMS = 500,
    ROUNDS = 20,
};

static struct pt_error err;

struct tally {
    struct thread_pool *pool;
    atomic_int runs[ITEMS];
};

static int count_run(void *context, int64_t item, struct pt_error *error)
{
    struct tally *tally = context;

    (void)error;
    tally->runs[item]++;
    return 0;
}

static void *run_rounds(void *context)
{
    struct tally *tally = context;
    struct pt_error error;

    for (int round = 0; round < ROUNDS; round++)
        pool_run(tally->pool, ITEMS, count_run, tally, &error);
    return NULL;
}

/* With no pool, and with 1 to 3 threads. */
START_TEST(two_callers_get_each_item_run_once)
{
    struct thread_pool *pool = _i > 0 ? pool_create(_i, &err) : NULL;
    struct tally mine = {.pool = pool};
    struct tally others = {.pool = pool};
    pthread_t other;

    assert_ok(thread_start(&other, run_rounds, &others, "calls too", &err));
    run_rounds(&mine);
    pthread_join(other, NULL);
    assert_ok(pool_run(pool, 0, count_run, &mine, &err));

    for (int i = 0; i < ITEMS; i++)
        ck_assert(mine.runs[i] == ROUNDS && others.runs[i] == ROUNDS);
    pool_destroy(pool);
}
END_TEST

/* Item 3 fails after item 4, which can only happen on another thread. */
static int fail_out_of_order(void *context, int64_t item, struct pt_error *error)
{
    if (item == 3) {
        sem_wait(context);
        usleep(10000);
    } else if (item == 4) {
        sem_post(context);
    }
    return item >= 3 ? pt_reject(error, "item %d", (int)item) : 0;
}

START_TEST(the_lowest_failure_is_reported)
{
    struct thread_pool *pool = pool_create(2, &err);
    struct tally tally = {0};
    sem_t later_failure;

    assert_made(pool);
    sem_init(&later_failure, 0, 0);
    ck_assert_int_eq(pool_run(pool, ITEMS, fail_out_of_order, &later_failure, &err), -1);
    ck_assert_str_eq(err.text, "item 3");
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);

    assert_ok(pool_run(pool, ITEMS, count_run, &tally, &err));
    ck_assert_int_eq(tally.runs[ITEMS - 1], 1);
    pool_destroy(pool);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, two_callers_get_each_item_run_once, 0, 4);
    tcase_add_test(cases, the_lowest_failure_is_reported);
}
