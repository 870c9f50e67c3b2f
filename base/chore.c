#include "base/chore.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"

#define SECOND_NS 1000000000

enum use {
    THREADLESS,
    SPARE,
    TAKEN,
};

struct chore {
    struct chore *next;
    const struct chore_type *type;
    pid_t process;
    _Atomic(enum use) use;

    pthread_mutex_t lock; /* held during a turn, and guards the rest */
    bool is_active;
    void *context;
};

/* They are reused and never freed. So the list needs no lock, which a fork might find held. */
static _Atomic(struct chore *) chores;

static void rest(int64_t time_ms)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);

    int64_t end_ns = until.tv_nsec + time_ms * (SECOND_NS / 1000);

    until = (struct timespec){until.tv_sec + end_ns / SECOND_NS, end_ns % SECOND_NS};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

static bool retire_if_spare(struct chore *chore)
{
    enum use spare = SPARE;

    return atomic_compare_exchange_strong(&chore->use, &spare, THREADLESS);
}

static void *take_turns(void *argument)
{
    struct chore *chore = argument;

    if (chore->type->prepare_thread != NULL)
        chore->type->prepare_thread();

    do {
        rest(chore->type->rest_ms);
        pthread_mutex_lock(&chore->lock);
        if (chore->is_active)
            chore->type->take_turn(chore->context);
        pthread_mutex_unlock(&chore->lock);
    } while (!retire_if_spare(chore));
    return NULL;
}

static struct chore *claim(const struct chore_type *type, enum use *former, struct pt_error *err)
{
    pid_t process = getpid();

    for (struct chore *each = chores; each != NULL; each = each->next) {
        if (each->type != type || each->process != process)
            continue;

        *former = atomic_exchange(&each->use, TAKEN);
        if (*former != TAKEN)
            return each;
    }

    struct chore *chore = memory_allocate(1, sizeof *chore, err);

    if (chore == NULL)
        return NULL;

    *former = THREADLESS;
    *chore = (struct chore){
        .type = type, .process = process, .use = TAKEN, .lock = PTHREAD_MUTEX_INITIALIZER};
    while (!atomic_compare_exchange_weak(&chores, &chore->next, chore))
        continue;
    return chore;
}

static void assign(struct chore *chore, bool is_active, void *context)
{
    pthread_mutex_lock(&chore->lock);
    chore->is_active = is_active;
    chore->context = context;
    pthread_mutex_unlock(&chore->lock);
}

struct chore *chore_start(const struct chore_type *type, void *context, struct pt_error *err)
{
    enum use former;
    struct chore *chore = claim(type, &former, err);
    pthread_t thread;

    if (chore == NULL)
        return NULL;

    assign(chore, true, context);
    if (former == SPARE)
        return chore;

    if (thread_start(&thread, take_turns, chore, type->purpose, err) < 0) {
        chore->use = THREADLESS;
        return NULL;
    }
    pthread_detach(thread);
    return chore;
}

void chore_stop(struct chore *chore)
{
    assign(chore, false, NULL);
    chore->use = SPARE;
}
