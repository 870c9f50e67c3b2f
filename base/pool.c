#include "base/pool.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"

struct loop {
    pool_task *task;
    void *context;
    int64_t next;
    int64_t end; /* the count, or the lowest item that has failed */
    int running;
    struct pt_error *err;
};

struct thread_pool {
    pthread_t *threads;
    int started;

    pthread_mutex_t turn; /* held by a caller for its whole loop */
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t is_idle;
    struct loop loop;
    bool stopping;
};

/* Holds the lock, except during a task. Items start in order, so when one fails, all before it have
 * started, and their failures will still be heard. */
static void take_items(struct thread_pool *pool)
{
    struct loop *loop = &pool->loop;
    struct pt_error error;

    while (loop->next < loop->end) {
        int64_t item = loop->next++;

        loop->running++;
        pthread_mutex_unlock(&pool->lock);

        bool failed = loop->task(loop->context, item, &error) < 0;

        pthread_mutex_lock(&pool->lock);
        loop->running--;
        if (failed && item < loop->end) {
            loop->end = item;
            *loop->err = error;
        }
    }

    if (loop->running == 0)
        pthread_cond_signal(&pool->is_idle);
}

static void *serve(void *context)
{
    struct thread_pool *pool = context;

    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->loop.next < pool->loop.end)
            take_items(pool);
        else
            pthread_cond_wait(&pool->has_work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static int start_threads(struct thread_pool *pool, int count, struct pt_error *err)
{
    pool->threads = memory_allocate((size_t)count, sizeof *pool->threads, err);
    if (pool->threads == NULL)
        return -1;

    for (; pool->started < count; pool->started++)
        if (thread_start(&pool->threads[pool->started], serve, pool, "shares a loop", err) < 0)
            return -1;
    return 0;
}

struct thread_pool *pool_create(int threads, struct pt_error *err)
{
    struct thread_pool *pool = memory_allocate(1, sizeof *pool, err);

    if (pool == NULL)
        return NULL;

    pthread_mutex_init(&pool->turn, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->is_idle, NULL);

    if (threads > 1 && start_threads(pool, threads - 1, err) < 0) {
        pool_destroy(pool);
        return NULL;
    }
    return pool;
}

void pool_destroy(struct thread_pool *pool)
{
    if (pool == NULL)
        return;

    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);

    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);

    pthread_cond_destroy(&pool->is_idle);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    pthread_mutex_destroy(&pool->turn);
    free(pool->threads);
    free(pool);
}

static int run_alone(int64_t count, pool_task *task, void *context, struct pt_error *err)
{
    for (int64_t item = 0; item < count; item++)
        if (task(context, item, err) < 0)
            return -1;
    return 0;
}

int pool_run(struct thread_pool *pool, int64_t count, pool_task *task, void *context,
             struct pt_error *err)
{
    if (pool == NULL || pool->started == 0 || count < 2)
        return run_alone(count, task, context, err);

    pthread_mutex_lock(&pool->turn);
    pthread_mutex_lock(&pool->lock);
    pool->loop = (struct loop){.task = task, .context = context, .end = count, .err = err};
    pthread_cond_broadcast(&pool->has_work);

    take_items(pool);
    while (pool->loop.running > 0)
        pthread_cond_wait(&pool->is_idle, &pool->lock);

    bool failed = pool->loop.end < count;

    pthread_mutex_unlock(&pool->lock);
    pthread_mutex_unlock(&pool->turn);
    return failed ? -1 : 0;
}
