#include "base/reporter_owner.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/chore.h"
#include "base/memory.h"

#define BEAT_MS 100

/* What the stage has noted. */
struct notes {
    const char *phase;
    const char *unit;
    int64_t done;
    int64_t total;
    double loss;
    int64_t bytes;
    int64_t collectives;
    int64_t subgroup_collectives;
};

struct reporter {
    int descriptor;
    int attempt;
    int rank;
    struct chore *heartbeat;

    /* Never held across a write, so that a slow reader does not hold up the stage. */
    pthread_mutex_t notes_lock;
    struct notes notes;

    /* Keeps reports in order, and guards the rest. */
    pthread_mutex_t send_lock;
    struct progress sent; /* by the last beat */
    double idle_s;        /* since then */
    bool closing;
    bool lost;
    struct pt_error lost_because;
};

static const int leave_signals[] = {SIGUSR1, SIGTERM, SIGINT};
static atomic_bool asked_to_leave;

static void note_signal(int number)
{
    (void)number;
    asked_to_leave = true;
}

/* For the calling thread. how is SIG_BLOCK or SIG_UNBLOCK. */
static void mask_leave_signals(int how)
{
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(leave_signals); i++)
        sigaddset(&signals, leave_signals[i]);
    pthread_sigmask(how, &signals, NULL);
}

void reporter_catch_signals(void)
{
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};

    mask_leave_signals(SIG_BLOCK);
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(leave_signals); i++)
        sigaction(leave_signals[i], &action, NULL);
}

bool reporter_asked_to_leave(const struct reporter *reporter)
{
    return reporter != NULL && asked_to_leave;
}

/* Needs send_lock. */
static void send_locked(struct reporter *reporter, struct report *report)
{
    report->attempt = reporter->attempt;
    report->rank = reporter->rank;
    if (report_send(reporter->descriptor, report, &reporter->lost_because) < 0)
        reporter->lost = true;
}

static void send_now(struct reporter *reporter, struct report *report)
{
    pthread_mutex_lock(&reporter->send_lock);
    send_locked(reporter, report);
    pthread_mutex_unlock(&reporter->send_lock);
}

static struct report take_beat(struct reporter *reporter)
{
    pthread_mutex_lock(&reporter->notes_lock);
    struct notes notes = reporter->notes;
    pthread_mutex_unlock(&reporter->notes_lock);

    struct report beat = {.kind = REPORT_BEAT};
    struct progress *progress = &beat.progress;

    snprintf(progress->phase, sizeof progress->phase, "%s", notes.phase);
    snprintf(progress->unit, sizeof progress->unit, "%s", notes.unit);
    progress->done = notes.done;
    progress->total = notes.total;
    progress->loss = notes.loss;
    progress->bytes = notes.bytes;
    progress->collectives = notes.collectives;
    progress->subgroup_collectives = notes.subgroup_collectives;
    return beat;
}

static void send_beat(void *context)
{
    struct reporter *reporter = context;

    pthread_mutex_lock(&reporter->send_lock);

    struct report beat = take_beat(reporter);

    reporter->idle_s += BEAT_MS / 1e3;
    if (!reporter->closing && (progress_advanced(&reporter->sent, &beat.progress) ||
                               reporter->idle_s >= REPORT_IDLE_BEAT_S)) {
        send_locked(reporter, &beat);
        reporter->sent = beat.progress;
        reporter->idle_s = 0;
    }
    pthread_mutex_unlock(&reporter->send_lock);
}

/* The heartbeat's is the only thread that does. */
static void take_leave_signals(void)
{
    mask_leave_signals(SIG_UNBLOCK);
}

static const struct chore_type heartbeat = {"reports", BEAT_MS, send_beat, take_leave_signals};

/* Slurm's name for a node need not be its host name, and is the one that can be excluded. */
static void name_host(struct report *started)
{
    const char *node = getenv("SLURMD_NODENAME");

    if (node != NULL)
        snprintf(started->host, sizeof started->host, "%s", node);
    else
        gethostname(started->host, sizeof started->host - 1);
}

struct reporter *reporter_create(int descriptor, int attempt, int rank, int ranks,
                                 struct pt_error *err)
{
    struct reporter *reporter = memory_allocate(1, sizeof *reporter, err);
    struct report started = {.kind = REPORT_STARTED, .pid = getpid(), .ranks = ranks};

    if (reporter == NULL)
        return NULL;

    *reporter = (struct reporter){
        .descriptor = descriptor,
        .attempt = attempt,
        .rank = rank,
        .notes_lock = PTHREAD_MUTEX_INITIALIZER,
        .notes = {.phase = "starting", .unit = "", .loss = NAN},
        .send_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    name_host(&started);
    send_now(reporter, &started);

    reporter->heartbeat = chore_start(&heartbeat, reporter, err);
    if (reporter->heartbeat == NULL) {
        free(reporter);
        return NULL;
    }
    return reporter;
}

void reporter_destroy(struct reporter *reporter)
{
    if (reporter == NULL)
        return;

    chore_stop(reporter->heartbeat);
    free(reporter);
}

int reporter_finish(struct reporter *reporter, enum report_kind kind, const char *text,
                    struct pt_error *err)
{
    struct report beat = take_beat(reporter);
    struct report final = {.kind = kind};

    snprintf(final.text, sizeof final.text, "%s", text);

    pthread_mutex_lock(&reporter->send_lock);
    reporter->closing = true;
    send_locked(reporter, &beat);

    /* A lost report may have been a save, so the work cannot be called done. */
    if (!reporter->lost)
        send_locked(reporter, &final);
    bool lost = reporter->lost;
    if (lost)
        *err = reporter->lost_because;
    pthread_mutex_unlock(&reporter->send_lock);

    return lost ? -1 : 0;
}

void reporter_phase(struct reporter *reporter, const char *phase)
{
    if (reporter == NULL)
        return;

    pthread_mutex_lock(&reporter->notes_lock);
    reporter->notes.phase = phase;
    pthread_mutex_unlock(&reporter->notes_lock);
}

void reporter_progress(struct reporter *reporter, int64_t done, int64_t total, const char *unit)
{
    if (reporter == NULL)
        return;

    pthread_mutex_lock(&reporter->notes_lock);
    reporter->notes.done = done;
    reporter->notes.total = total;
    reporter->notes.unit = unit;
    pthread_mutex_unlock(&reporter->notes_lock);
}

void reporter_loss(struct reporter *reporter, double loss)
{
    if (reporter == NULL)
        return;

    pthread_mutex_lock(&reporter->notes_lock);
    reporter->notes.loss = loss;
    pthread_mutex_unlock(&reporter->notes_lock);
}

void reporter_bytes_moved(struct reporter *reporter, int64_t bytes)
{
    if (reporter == NULL)
        return;

    pthread_mutex_lock(&reporter->notes_lock);
    reporter->notes.bytes += bytes;
    pthread_mutex_unlock(&reporter->notes_lock);
}

void reporter_collective_entered(struct reporter *reporter, bool in_subgroup)
{
    if (reporter == NULL)
        return;

    pthread_mutex_lock(&reporter->notes_lock);
    if (in_subgroup) {
        reporter->notes.subgroup_collectives++;
    } else {
        reporter->notes.collectives++;
        reporter->notes.subgroup_collectives = 0;
    }
    pthread_mutex_unlock(&reporter->notes_lock);
}

void reporter_resumed(struct reporter *reporter, int64_t step, int64_t discarded_steps)
{
    struct report resumed = {.kind = REPORT_RESUMED, .step = step, .discarded = discarded_steps};

    if (reporter != NULL)
        send_now(reporter, &resumed);
}

void reporter_saved(struct reporter *reporter, int64_t step)
{
    struct report saved = {.kind = REPORT_SAVED, .step = step};

    if (reporter != NULL)
        send_now(reporter, &saved);
}

PT_PRINTF(3, 0)
static void send_text(struct reporter *reporter, enum report_kind kind, const char *format,
                      va_list arguments)
{
    struct report report = {.kind = kind};

    if (reporter == NULL)
        return;

    vsnprintf(report.text, sizeof report.text, format, arguments);
    send_now(reporter, &report);
}

void reporter_tell(struct reporter *reporter, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    send_text(reporter, REPORT_NOTICE, format, arguments);
    va_end(arguments);
}

void reporter_warn(struct reporter *reporter, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    send_text(reporter, REPORT_WARNING, format, arguments);
    va_end(arguments);
}
