/* Preloaded, this has a process's steady clock run 2,000 times as fast, and with it the waits
 * by which ptflow paces heartbeats, renewals of locks and looks at its files. */
#include <dlfcn.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>

#define SPEED 2000
#define SECOND_NS 1000000000

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static __typeof__(clock_gettime) *real_clock_gettime;

/* By default the kernel may add a whole period to each heartbeat. */
__attribute__((constructor)) static void sharpen_timers(void)
{
    prctl(PR_SET_TIMERSLACK, 1);
}

static struct timespec slow_down(const struct timespec *time)
{
    int64_t rest_ns = time->tv_sec % SPEED * SECOND_NS + time->tv_nsec;

    return (struct timespec){time->tv_sec / SPEED, rest_ns / SPEED};
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (real_clock_gettime == NULL)
        real_clock_gettime = REAL(clock_gettime);
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)
        return real_clock_gettime(clock, time);

    int result = real_clock_gettime(CLOCK_MONOTONIC, time);
    int64_t fast_ns = time->tv_nsec * SPEED;

    *time = (struct timespec){time->tv_sec * SPEED + fast_ns / SECOND_NS, fast_ns % SECOND_NS};
    return result;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
    struct timespec real_time = clock == CLOCK_MONOTONIC ? slow_down(time) : *time;

    return REAL(clock_nanosleep)(clock, flags, &real_time, left);
}

int epoll_wait(int poller, struct epoll_event *events, int count, int timeout_ms)
{
    int real_ms = timeout_ms > 0 ? (timeout_ms + SPEED - 1) / SPEED : timeout_ms;

    return epoll_pwait(poller, events, count, real_ms, NULL);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
