/* What xc starts from: a pretrained encoder, and a classifier that knows its labels' text. */
#include "worker/models/bert_origin.h"
#include "worker/models/xc/label_start.h"

static const cJSON *encoder_options(const cJSON *options)
{
    return json_member(options, "encoder");
}

static int check(const cJSON *options, struct pt_error *err)
{
    if (bert_origin_check(encoder_options(options), &bert_encoder_role, err) < 0)
        return pt_wrap(err, "model.encoder");
    return 0;
}

static int list_imports(const cJSON *options, struct import imports[ORIGIN_MOST_IMPORTS])
{
    return bert_origin_import(encoder_options(options), XC_ENCODER_FILE, imports) ? 1 : 0;
}

static int list_sources(const cJSON *options, struct stage_sources *sources, struct pt_error *err)
{
    return bert_origin_list_sources(encoder_options(options), sources, err);
}

static int survey(const cJSON *options, const struct dataset *dataset, cJSON *attributes,
                  const struct stage_job *job, struct pt_error *err)
{
    const cJSON *tokens = shard_set_attributes(dataset->inputs[XC_TOKENS_INPUT].set);
    struct text_format format;
    struct bert_shape shape;

    if (text_format_read(&format, tokens, err) < 0)
        return pt_wrap(err, "inputs.tokens");
    if (bert_origin_survey(encoder_options(options), &bert_encoder_role, &format, job, &shape,
                           err) < 0)
        return -1;

    cJSON_AddItemToObjectCS(attributes, XC_ENCODER_ATTRIBUTE, bert_shape_describe(&shape));
    return json_check_memory(err);
}

static int derive(struct model *model, struct graph *graph, struct reporter *reporter,
                  struct pt_error *err)
{
    const struct xc *xc = (const struct xc *)model;

    if (xc->label_start == 0)
        return 0;
    return label_start_derive(xc, graph, reporter, err) < 0 ? pt_wrap(err, "model.label_start") : 0;
}

const struct origin xc_origin = {
    .check = check,
    .list_imports = list_imports,
    .list_sources = list_sources,
    .survey = survey,
    .derive = derive,
};
