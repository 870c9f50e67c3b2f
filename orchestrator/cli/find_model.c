#include "orchestrator/cli/find_model.h"

#include "base/file.h"
#include "orchestrator/cli/find_run.h"
#include "orchestrator/describe.h"
#include "orchestrator/event_log.h"
#include "orchestrator/run_folder.h"
#include "worker/train/model_folder.h"

/* Refuses what only the run's events show. Until a stage's turn comes, its link still leads to the
 * model of an earlier recipe, which is not the one that the user has asked for since. */
static int check_stage(const char *run, const struct run_state *state,
                       const struct stage_state *stage, struct pt_error *err)
{
    char model[PATH_MAX];

    if (stage->phase == PHASE_DONE || stage->phase == PHASE_LEFT_OUT)
        return 0;
    if (path_format(model, err, "%s/%s/" MODEL_FOLDER "/" MODEL_CONFIG_FILE, run, stage->name) < 0)
        return -1;
    if (!stage->ledger.trains && !path_exists(model))
        return 0;

    return pt_reject(err, "%s: training has not finished (stage '%s': %s); %s", run, stage->name,
                     describe_stage_status(stage),
                     state->status == RUN_RUNNING ? "wait for it" : "submit the run again");
}

/* Gives err a better cause, if the run's outputs are gone. */
static int explain_absence(const char *run, const struct run_state *state, struct pt_error *err)
{
    char link[PATH_MAX];

    for (int i = 0; i < state->stage_count; i++) {
        if (path_format(link, err, "%s/%s", run, state->stages[i].name) < 0)
            return -1;
        if (path_is_taken(link) && !path_exists(link))
            return pt_reject(err,
                             "%s: links into a store that is gone; submit the run again, or name a "
                             "copy of its model's folder",
                             run);
    }
    return -1;
}

static int find_in_run(char folder[PATH_MAX], const char *run, struct pt_error *err)
{
    struct run_state state = {0};
    int status = run_folder_read_state(run, &state, err);

    for (int i = 0; status == 0 && i < state.stage_count; i++)
        status = check_stage(run, &state, &state.stages[i], err);
    if (status == 0 && model_folder_find(folder, run, err) < 0)
        status = explain_absence(run, &state, err);

    state_free(&state);
    return status;
}

int find_model(char folder[PATH_MAX], const char *name, struct pt_error *err)
{
    char run[PATH_MAX];
    struct pt_error no_run;
    double written_s = 0;
    bool may_be_model = path_is_taken(name) && !event_log_exists(name, &written_s);

    /* A folder that is neither, such as the data's, does not hide the run of the same name. */
    if (may_be_model && model_folder_find(folder, name, err) == 0)
        return 0;
    if (find_run(run, name, may_be_model ? &no_run : err) < 0)
        return -1;
    return find_in_run(folder, run, err);
}
