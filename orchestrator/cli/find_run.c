#include "orchestrator/cli/find_run.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "orchestrator/event_log.h"

#define RUNS "runs"

struct survey {
    struct buffer names; /* each with its NUL */
    char latest[PATH_MAX];
    double latest_s;
};

static int note_run(void *context, const char *name, struct pt_error *err)
{
    struct survey *survey = context;
    char run[PATH_MAX];
    double written_s = 0;

    if (path_format(run, err, RUNS "/%s", name) < 0)
        return -1;
    if (!event_log_exists(run, &written_s))
        return 0;

    if (survey->names.size == 0 || written_s > survey->latest_s) {
        survey->latest_s = written_s;
        memcpy(survey->latest, run, sizeof run);
    }
    buffer_append(&survey->names, name, strlen(name) + 1);
    return buffer_check(&survey->names, err);
}

static int survey_runs(struct survey *survey, struct pt_error *err)
{
    return path_is_folder(RUNS) ? folder_visit(RUNS, note_run, survey, err) : 0;
}

int find_run_list(struct buffer *names, struct pt_error *err)
{
    struct survey survey = {.names = *names};
    int result = survey_runs(&survey, err);

    *names = survey.names;
    return result;
}

static int refuse(const char *name, const struct buffer *names, struct pt_error *err)
{
    if (name == NULL)
        return pt_reject(err, "there is no run under " RUNS "/; name a run's folder, or start one "
                              "with 'ptflow submit RECIPE'");
    if (names->size == 0)
        return pt_reject(err, "there is no run at %s or " RUNS "/%s; name a run's folder", name,
                         name);

    struct suggestion suggestion = {.wrong = name};

    if (text_starts_with(name, RUNS "/"))
        suggestion.wrong += strlen(RUNS "/");
    for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1)
        suggestion_offer(&suggestion, names->data + at);
    return pt_reject(err, "there is no run '%s'; %s", name, suggestion_text(&suggestion));
}

static bool find_named(char run[PATH_MAX], const char *name)
{
    struct pt_error ignored;
    double written_s = 0;
    int size = (int)strlen(name);

    while (size > 1 && name[size - 1] == '/')
        size--;

    if (path_format(run, &ignored, "%.*s", size, name) == 0 && event_log_exists(run, &written_s))
        return true;
    return path_format(run, &ignored, RUNS "/%.*s", size, name) == 0 &&
           event_log_exists(run, &written_s);
}

int find_run(char run[PATH_MAX], const char *name, struct pt_error *err)
{
    if (name != NULL && find_named(run, name))
        return 0;

    struct survey survey = {0};
    int result = survey_runs(&survey, err);

    if (result == 0 && (name != NULL || survey.names.size == 0))
        result = refuse(name, &survey.names, err);

    memcpy(run, survey.latest, PATH_MAX);
    buffer_free(&survey.names);
    return result;
}
