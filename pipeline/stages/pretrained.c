#include "pipeline/stages/stages.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "ckpt/weights.h"
#include "pipeline/stages/hub/fetch.h"

#define RECORD_FILE "pretrained.json"
#define RECORD_FORMAT "ptflow pretrained"
#define RECORD_VERSION 1

#define FIELD(f) OPTION_FIELD(struct hub_model, f)
static const struct option pretrained_options[] = {
    {FIELD(name), .type = OPTION_STRING, .required = true,
     .help = "The model's name on the hub, such as sentence-transformers/all-MiniLM-L6-v2."},
    {FIELD(revision), .type = OPTION_STRING, .preset = "\"main\"",
     .help = "A branch, tag or commit. It is looked up when the stage runs, and a finished stage "
             "does not follow a branch that moves."},
    {0},
};

/* Taken if the model has them. */
static const char *const small_files[] = {
    HUB_CONFIG_FILE,
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
};

struct gathering {
    struct hub_fetch fetch;
    struct hub_listing chosen; /* the files of the output, with no commit */
};

static int check(const cJSON *options, struct pt_error *err)
{
    struct hub_model model;

    options_fill(pretrained_options, options, &model);
    return hub_model_check(&model, err);
}

static bool has(const struct gathering *gathering, const char *name)
{
    return hub_listing_find(&gathering->fetch.listing, name) != NULL;
}

static int refuse_missing(const struct hub_fetch *fetch, const char *name, struct pt_error *err)
{
    if (!fetch->is_local)
        return pt_reject(err, "has no %s; choose another model or revision", name);

    pt_reject(err, "%s lacks %s", fetch->cached, name);
    return hub_fetch_blame_cache(fetch, err);
}

static int choose(struct gathering *gathering, const char *name, struct pt_error *err)
{
    const struct hub_file *file = hub_listing_find(&gathering->fetch.listing, name);

    if (file == NULL)
        return refuse_missing(&gathering->fetch, name, err);
    if (hub_listing_find(&gathering->chosen, name) != NULL)
        return 0;

    gathering->fetch.total_bytes += file->size;
    return hub_listing_add(&gathering->chosen, name, file->size, file->checksum, file->is_git_blob,
                           err);
}

static int choose_shards(struct gathering *gathering, struct pt_error *err)
{
    struct hub_fetch *fetch = &gathering->fetch;
    size_t index = hub_listing_count(&gathering->chosen);
    char path[PATH_MAX];

    if (choose(gathering, WEIGHTS_INDEX_FILE, err) < 0 ||
        hub_fetch_file(fetch, hub_listing_at(&gathering->chosen, index), err) < 0 ||
        path_format(path, err, "%s/" WEIGHTS_INDEX_FILE, fetch->folder) < 0)
        return -1;

    cJSON *places = weights_load_index(path, err);
    int result = places != NULL ? 0 : -1;

    for (const cJSON *place = result == 0 ? places->child : NULL; place != NULL && result == 0;
         place = place->next) {
        if (text_ends_with(place->valuestring, ".safetensors"))
            result = choose(gathering, place->valuestring, err);
        else
            result = pt_reject(err, WEIGHTS_INDEX_FILE " names %s, which is no safetensors file",
                               place->valuestring);
    }

    cJSON_Delete(places);
    return result;
}

static int choose_weights(struct gathering *gathering, struct pt_error *err)
{
    if (has(gathering, WEIGHTS_FILE))
        return choose(gathering, WEIGHTS_FILE, err);
    if (has(gathering, WEIGHTS_INDEX_FILE))
        return choose_shards(gathering, err);

    if (has(gathering, "pytorch_model.bin") || has(gathering, "pytorch_model.bin.index.json"))
        return pt_reject(err,
                         "has its weights only as a pickle, which ptflow never opens, since a "
                         "pickle can run code. If one of its pull requests adds " WEIGHTS_FILE
                         ", set 'revision' to that, as in refs/pr/1. Or run `hf download %s "
                         "--local-dir FOLDER` and use FOLDER instead of this stage; ptflow then "
                         "gives the command that converts it",
                         gathering->fetch.model.name);
    return refuse_missing(&gathering->fetch, WEIGHTS_FILE, err);
}

static int choose_files(struct gathering *gathering, struct pt_error *err)
{
    if (choose(gathering, HUB_CONFIG_FILE, err) < 0)
        return -1;

    for (size_t i = 0; i < COUNT_OF(small_files); i++) {
        if (has(gathering, small_files[i]) && choose(gathering, small_files[i], err) < 0)
            return -1;
    }
    return choose_weights(gathering, err);
}

static int fetch_chosen(struct gathering *gathering, struct pt_error *err)
{
    gathering->fetch.done_bytes = 0;
    for (size_t i = 0; i < hub_listing_count(&gathering->chosen); i++) {
        if (hub_fetch_file(&gathering->fetch, hub_listing_at(&gathering->chosen, i), err) < 0)
            return -1;
    }
    return 0;
}

/* An earlier attempt may have worked on another commit. */
static int remove_unchosen(void *context, const char *name, struct pt_error *err)
{
    const struct gathering *gathering = context;
    char path[PATH_MAX];

    if (hub_listing_find(&gathering->chosen, name) != NULL)
        return 0;
    if (path_format(path, err, "%s/%s", gathering->fetch.folder, name) < 0)
        return -1;
    return path_remove(path, err);
}

/* A checksum shows that a file is the hub's, not that it is what its name says. */
static int check_weights(const char *folder, struct pt_error *err)
{
    struct weights *weights = weights_open(folder, err);
    int result = weights != NULL ? 0 : -1;

    weights_close(weights);
    return result;
}

static int save_record(const struct gathering *gathering, struct pt_error *err)
{
    const struct hub_fetch *fetch = &gathering->fetch;
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" RECORD_FILE, fetch->folder) < 0)
        return -1;

    cJSON *record = json_create_document(RECORD_FORMAT, RECORD_VERSION);

    cJSON_AddStringToObject(record, "name", fetch->model.name);
    cJSON_AddStringToObject(record, "revision", fetch->model.revision);
    cJSON_AddStringToObject(record, "commit", fetch->listing.commit);

    cJSON *files = cJSON_AddObjectToObject(record, "files");

    for (size_t i = 0; i < hub_listing_count(&gathering->chosen); i++) {
        const struct hub_file *file = hub_listing_at(&gathering->chosen, i);
        cJSON *entry = cJSON_AddObjectToObject(files, file->name);

        cJSON_AddNumberToObject(entry, "size", (double)file->size);
        cJSON_AddStringToObject(entry, file->is_git_blob ? "git_blob" : "sha256", file->checksum);
    }

    int result = json_save(path, record, err);

    cJSON_Delete(record);
    return result;
}

static int gather(struct gathering *gathering, const struct hub_model *model,
                  const struct stage_job *job, struct pt_error *err)
{
    reporter_phase(job->reporter, "asking the hub");
    if (hub_fetch_open(&gathering->fetch, model, job->output, job->reporter, err) < 0 ||
        choose_files(gathering, err) < 0)
        return -1;

    reporter_phase(job->reporter, "fetching");
    if (fetch_chosen(gathering, err) < 0 ||
        folder_visit(job->output, remove_unchosen, gathering, err) < 0 ||
        check_weights(job->output, err) < 0)
        return -1;
    return save_record(gathering, err);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    struct hub_model model;
    struct gathering gathering = {0};

    options_fill(pretrained_options, job->options, &model);

    int result = gather(&gathering, &model, job, err);

    hub_fetch_close(&gathering.fetch);
    hub_listing_free(&gathering.chosen);
    if (result == 0)
        return STAGE_DONE;
    if (reporter_asked_to_leave(job->reporter))
        return STAGE_LEFT;
    return pt_wrap(err, "%s at '%s'", model.name, model.revision);
}

const struct stage_type pretrained_stage = {
    .variant = {"pretrained",
                "Fetches a model's configuration, tokenizer and safetensors weights from the "
                "Hugging Face hub or its local cache, and verifies them.",
                pretrained_options},
    .version = 1,
    .ranks = STAGE_ONE_RANK,
    .check = check,
    .run = run,
};
