#include "orchestrator/run_folder.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "orchestrator/event_log.h"
#include "pipeline/job.h"

#define LOCK_NAME ".lock"
#define ATTEMPT_PREFIX "attempt-"

static int locate_lock(char path[PATH_MAX], const char *run, struct pt_error *err)
{
    return path_format(path, err, "%s/" LOCK_NAME, run);
}

/* Gives "" when nobody holds the lock. */
static void find_owner(char owner[LEASE_HOLDER_SIZE], const char *run)
{
    char path[PATH_MAX];
    struct pt_error ignored;

    owner[0] = '\0';
    if (locate_lock(path, run, &ignored) == 0)
        lease_find_holder(owner, path);
}

static int refuse(const char *run, struct pt_error *err)
{
    char owner[LEASE_HOLDER_SIZE];

    find_owner(owner, run);
    return pt_reject(err, "%s is in use by %s; wait for that, stop it, or choose another --run",
                     run, owner[0] != '\0' ? owner : "a submit that is just starting");
}

int run_folder_sign(int lock, const char *run, struct pt_error *err)
{
    char path[PATH_MAX];

    return locate_lock(path, run, err) < 0 ? -1 : lease_sign(lock, path, err);
}

static bool holds(const char *run, const char *name)
{
    char path[PATH_MAX];
    struct pt_error ignored;

    return path_format(path, &ignored, "%s/%s", run, name) == 0 && path_exists(path);
}

int run_folder_lock(const char *run, struct pt_error *err)
{
    char path[PATH_MAX];
    double written_s = 0;

    if (holds(run, RUN_RECIPE_NAME) && !holds(run, LOCK_NAME) && !event_log_exists(run, &written_s))
        return pt_reject(err,
                         "%s is not a run, and a run would overwrite its " RUN_RECIPE_NAME
                         "; choose another --run",
                         run);

    if (folder_create(run, err) < 0)
        return err->kind == PT_LASTING ? -1 : pt_reject(err, "%s; choose another --run", err->text);

    int lock = -1;
    int taken = locate_lock(path, run, err) < 0 ? -1 : lease_take(path, &lock, err);

    if (taken <= 0)
        return taken < 0 ? -1 : refuse(run, err);

    if (lease_sign(lock, path, err) < 0) {
        lease_release(lock);
        return -1;
    }
    return lock;
}

/* A new owner that has logged nothing yet does not bring the last submit back to life. */
static bool is_author(const char *owner, const struct run_state *state)
{
    char author[LEASE_HOLDER_SIZE];

    lease_name_holder(author, state->facts.pid, state->facts.host);
    return strcmp(owner, author) == 0;
}

bool run_folder_is_held(const char *run, const struct run_state *state)
{
    char owner[LEASE_HOLDER_SIZE];

    find_owner(owner, run);
    return is_author(owner, state);
}

int run_folder_read_state(const char *run, struct run_state *state, struct pt_error *err)
{
    char earlier_owner[LEASE_HOLDER_SIZE];

    /* Look twice, as the run may start or end while its log is being read. */
    find_owner(earlier_owner, run);
    if (event_log_replay(run, state, err) < 0)
        return -1;
    if (is_author(earlier_owner, state) || run_folder_is_held(run, state))
        return 0;

    struct event abandoned = event_of(EVENT_ABANDONED, "");
    struct buffer actions = {0};
    int result = state_apply(state, &abandoned, &actions, err);

    buffer_free(&actions);
    return result;
}

int run_folder_attempt(char folder[PATH_MAX], const char *run, const char *stage, int attempt,
                       struct pt_error *err)
{
    return path_format(folder, err, "%s/logs/%s/" ATTEMPT_PREFIX "%d", run, stage, attempt);
}

static int note_attempt(void *context, const char *name, struct pt_error *err)
{
    int *last = context;
    int64_t number = 0;

    (void)err;
    if (text_starts_with(name, ATTEMPT_PREFIX) &&
        text_to_integer(name + strlen(ATTEMPT_PREFIX), *last, INT_MAX / 4, &number))
        *last = (int)number;
    return 0;
}

int run_folder_last_attempt(const char *run, const char *stage, struct pt_error *err)
{
    char folder[PATH_MAX];
    int last = 0;

    if (path_format(folder, err, "%s/logs/%s", run, stage) < 0)
        return -1;
    if (path_is_folder(folder) && folder_visit(folder, note_attempt, &last, err) < 0)
        return -1;
    return last;
}

int run_folder_log(char path[PATH_MAX], const char *run, const char *stage, int attempt, int rank,
                   struct pt_error *err)
{
    char folder[PATH_MAX];

    if (run_folder_attempt(folder, run, stage, attempt, err) < 0)
        return -1;
    if (rank == BLAME_LAUNCHER)
        return path_format(path, err, "%s/launcher.log", folder);
    return job_log_path(path, folder, rank, err);
}
