#include "pipeline/stages/stages.h"

#include "pipeline/stages/images/recognition.h"
#include "pipeline/stages/images/sources.h"
#include "pipeline/stages/images/webdataset.h"

static int check(const cJSON *options, struct pt_error *err)
{
    struct pack_settings settings;

    options_fill(pack_options, options, &settings);
    return pack_settings_check(&settings, err);
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    struct pack_settings settings;

    options_fill(pack_options, options, &settings);
    return input_is_stage(settings.data) ? 0 : images_list_sources(settings.data, sources, err);
}

static struct collection *open_collection(const struct collection_request *request,
                                          struct pt_error *err)
{
    switch (request->form) {
    case FORM_IDX:
        return collect_idx(request, err);
    case FORM_ARRAYS:
        return collect_arrays(request, err);
    default:
        return collect_pictures(request, err);
    }
}

static int pack(const struct collection_request *request, struct pt_error *err)
{
    if (request->form == FORM_WEBDATASET)
        return webdataset_pack(request, err);

    struct collection *collection = open_collection(request, err);

    if (collection == NULL)
        return -1;

    int outcome = collection_pack(collection, request, err);

    collection->destroy(collection);
    return outcome;
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct pack_settings settings;
    struct data_files files = {0};
    enum data_form form;

    options_fill(pack_options, job->options, &settings);
    reporter_phase(job->reporter, "listing");

    int outcome = recognise_data(&files, &form, &settings, job, err);

    if (outcome == STAGE_DONE)
        outcome = pack(&(struct collection_request){&files, form, &settings, job}, err);

    data_files_free(&files);
    return outcome;
}

const struct stage_type pack_images_stage = {
    .variant = {"pack_images",
                "Turns images or arrays into shards, or indexes WebDataset shards in place.",
                pack_options},
    .version = 2,
    .ranks = STAGE_LOOSE_RANKS,
    .is_threaded = true,
    .check = check,
    .list_sources = list_sources,
    .run = run,
};
