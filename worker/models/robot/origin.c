/* What a robot model can start from: a pretrained language encoder. */
#include "worker/models/robot/settings.h"

static const cJSON *language_of(const cJSON *options)
{
    return json_member(options, LANGUAGE_OPTION);
}

static enum language_size usual_size(const cJSON *options)
{
    return robot_sizes_read(options).preset == ROBOT_TINY ? LANGUAGE_TINY : LANGUAGE_DISTILBERT;
}

static int check(const cJSON *options, struct pt_error *err)
{
    return language_check(language_of(options), usual_size(options), err);
}

static int list_imports(const cJSON *options, struct import imports[ORIGIN_MOST_IMPORTS])
{
    return language_import(language_of(options), &imports[0]) ? 1 : 0;
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    return language_list_sources(language_of(options), sources, err);
}

static int survey(const cJSON *options, const struct dataset *dataset, cJSON *attributes,
                  const struct stage_job *job, struct pt_error *err)
{
    (void)dataset;
    return language_survey(language_of(options), usual_size(options), attributes, job, err);
}

const struct origin robot_origin = {
    .check = check,
    .list_imports = list_imports,
    .list_sources = list_sources,
    .survey = survey,
};
