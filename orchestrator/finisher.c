#include "orchestrator/finisher.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lease.h"
#include "base/memory.h"
#include "base/thread.h"
#include "pipeline/store.h"

/* Each goes through two rounds: one before its mark, and one after. */
struct finishing {
    struct finishing *next;
    int index;
    const char *entry;
    bool has_unsynced_output;
    bool is_marked;

    int result;
    struct pt_error error;
};

struct finisher {
    const struct submission *submission;
    finisher_answerer *answer;
    void *context;

    struct finishing *added;   /* since the last flush */
    struct finishing *waiting; /* for the next round, in the order of their coming */
    struct finishing *round;   /* the thread's, while it is not NULL */
    pthread_t thread;
    sem_t round_began; /* posted without a round, it ends the thread */
    sem_t round_done;
    uv_async_t round_ended; /* wakes the loop for that */
};

static void append(struct finishing **list, struct finishing *finishing)
{
    while (*list != NULL)
        list = &(*list)->next;

    finishing->next = NULL;
    *list = finishing;
}

static void free_all(struct finishing *list)
{
    while (list != NULL) {
        struct finishing *next = list->next;

        free(list);
        list = next;
    }
}

static bool needs_whole_disk(const struct finishing *each)
{
    return each->result == 0 && each->has_unsynced_output && !each->is_marked;
}

static void sync_together(struct finishing *round, const char *entry)
{
    struct pt_error err;

    if (folder_sync_disk(entry, &err) == 0)
        return;

    for (struct finishing *each = round; each != NULL; each = each->next) {
        each->result = -1;
        each->error = err;
    }
}

static void sync_own(struct finishing *each)
{
    if (each->is_marked)
        each->result = folder_sync(each->entry, &each->error);
    else
        each->result = store_sync(each->entry, &each->error);
}

static void run_round(struct finishing *round)
{
    const char *unsynced = NULL;

    for (struct finishing *each = round; each != NULL; each = each->next) {
        if (!each->is_marked)
            each->result = store_draft_mark(each->entry, &each->error);
        if (needs_whole_disk(each))
            unsynced = each->entry;
    }

    if (unsynced != NULL)
        sync_together(round, unsynced);

    /* A FUSE file system may ignore a sync of the whole disk, so only stages that have to rely on
     * one do. */
    for (struct finishing *each = round; each != NULL; each = each->next)
        if (each->result == 0 && (unsynced == NULL || !each->has_unsynced_output))
            sync_own(each);
}

static void *run_rounds(void *context)
{
    struct finisher *finisher = context;

    for (;;) {
        TEMP_FAILURE_RETRY(sem_wait(&finisher->round_began));
        if (finisher->round == NULL)
            return NULL;

        run_round(finisher->round);
        sem_post(&finisher->round_done);
        uv_async_send(&finisher->round_ended);
    }
}

static void start_round(struct finisher *finisher)
{
    if (finisher->round != NULL || finisher->waiting == NULL)
        return;

    finisher->round = finisher->waiting;
    finisher->waiting = NULL;
    sem_post(&finisher->round_began);
}

/* Waits for it. NULL if there is none. */
static struct finishing *end_round(struct finisher *finisher)
{
    struct finishing *round = finisher->round;

    if (round != NULL)
        TEMP_FAILURE_RETRY(sem_wait(&finisher->round_done));

    finisher->round = NULL;
    return round;
}

/* Marks those that were not, and returns the others: the finished and the failed. */
static struct finishing *mark_round(struct finisher *finisher, struct finishing *round)
{
    struct finishing *ended = NULL;

    lease_confirm_all();
    while (round != NULL) {
        struct finishing *each = round;
        bool is_next = each->result == 0 && !each->is_marked;

        round = each->next;
        if (is_next) {
            each->result = store_mark(each->entry, &each->error);
            each->is_marked = true;
        }
        append(is_next && each->result == 0 ? &finisher->waiting : &ended, each);
    }
    return ended;
}

static void on_round_ended(uv_async_t *handle)
{
    struct finisher *finisher = handle->data;
    struct finishing *ended = mark_round(finisher, end_round(finisher));

    start_round(finisher);
    for (const struct finishing *each = ended; each != NULL; each = each->next)
        finisher->answer(finisher->context, each->index, each->result < 0 ? &each->error : NULL);
    free_all(ended);
}

static void on_closed(uv_handle_t *handle)
{
    struct finisher *finisher = handle->data;

    sem_destroy(&finisher->round_began);
    sem_destroy(&finisher->round_done);
    free(finisher);
}

static void stop_thread(struct finisher *finisher)
{
    sem_post(&finisher->round_began);
    pthread_join(finisher->thread, NULL);
}

static int start(struct finisher *finisher, uv_loop_t *loop, struct pt_error *err)
{
    sem_init(&finisher->round_began, 0, 0);
    sem_init(&finisher->round_done, 0, 0);
    if (thread_start(&finisher->thread, run_rounds, finisher, "syncs", err) < 0)
        return -1;

    int code = uv_async_init(loop, &finisher->round_ended, on_round_ended);

    if (code < 0) {
        stop_thread(finisher);
        return pt_fail(err, "cannot start the event loop: %s", uv_strerror(code));
    }
    finisher->round_ended.data = finisher;
    return 0;
}

struct finisher *finisher_create(uv_loop_t *loop, const struct submission *submission,
                                 finisher_answerer *answer, void *context, struct pt_error *err)
{
    struct finisher *finisher = memory_allocate(1, sizeof *finisher, err);

    if (finisher == NULL)
        return NULL;

    *finisher = (struct finisher){.submission = submission, .answer = answer, .context = context};
    if (start(finisher, loop, err) < 0) {
        free(finisher);
        return NULL;
    }
    return finisher;
}

void finisher_close(struct finisher *finisher)
{
    free_all(end_round(finisher));
    free_all(finisher->waiting);
    free_all(finisher->added);
    stop_thread(finisher);
    uv_close((uv_handle_t *)&finisher->round_ended, on_closed);
}

int finisher_add(struct finisher *finisher, int index, struct pt_error *err)
{
    const struct submission *submission = finisher->submission;
    const struct plan_stage *stage = &submission->plan->stages[index];

    if (plan_confirm_sources(submission->plan, (size_t)index, err) < 0)
        return -1;

    struct finishing *finishing = memory_allocate(1, sizeof *finishing, err);

    if (finishing == NULL)
        return -1;

    finishing->index = index;
    finishing->entry = stage->entry;

    /* A user's program seldom syncs. On a scheduler's node, its rank has done that for it. */
    finishing->has_unsynced_output =
        stage->stage->type->is_foreign && !submission->launcher->scheduled;

    append(&finisher->added, finishing);
    return 0;
}

void finisher_flush(struct finisher *finisher)
{
    while (finisher->added != NULL) {
        struct finishing *first = finisher->added;

        finisher->added = first->next;
        append(&finisher->waiting, first);
    }
    start_round(finisher);
}
