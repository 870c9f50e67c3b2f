#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

struct start {
    void *(*run)(void *context);
    void *context;
    sem_t begun;
};

static void *begin(void *argument)
{
    struct start *start = argument;
    void *(*run)(void *context) = start->run;
    void *context = start->context;

    sem_post(&start->begun);
    return run(context);
}

int thread_start(pthread_t *thread, void *(*run)(void *context), void *context, const char *purpose,
                 struct pt_error *err)
{
    sigset_t all;
    sigset_t before;
    struct start start = {.run = run, .context = context};

    sem_init(&start.begun, 0, 0);

    /* A thread inherits its mask, so there is no moment at which it could take a signal. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int error = pthread_create(thread, NULL, begin, &start);

    /* The caller may fork next. Under ASan a starting thread holds a lock of the allocator, which
     * nobody would release in the child. */
    if (error == 0)
        TEMP_FAILURE_RETRY(sem_wait(&start.begun));

    sem_destroy(&start.begun);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return error == 0 ? 0 : pt_fail_errno(err, "cannot start the thread that %s", purpose);
}
