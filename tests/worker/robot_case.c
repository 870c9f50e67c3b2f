#include "tests/worker/robot_case.h"

#include <string.h>

#include "tests/support/quoted.h"
#include "tests/support/test.h"
#include "tests/worker/model_case.h"
#include "worker/models/origin.h"

#define ATTRIBUTES                                                                                 \
    "{'tokens': {'vocabulary_size': 30522, 'max_length': 20, 'pad_id': 0, 'fingerprint': 1, "      \
    "'start_id': 101, 'end_id': 102}}"

static struct model *create_resolved(const cJSON *options, cJSON *attributes,
                                     struct parameters *parameters, struct pt_error *err)
{
    const struct stage_job silent = {.rank = 1, .ranks = 2};
    struct option_choice choice = options_choice(model_types, options);
    const struct model_type *type = (const struct model_type *)choice.variant;
    const struct origin *origin = type->origin;

    if ((origin != NULL && origin->check(options, err) < 0) || type->check(options, err) < 0 ||
        (origin != NULL && origin->survey(options, NULL, attributes, &silent, err) < 0))
        return NULL;
    return type->create(options, attributes, parameters, err);
}

struct model *create_robot_model(const char *options, struct parameters *parameters,
                                 struct pt_error *err)
{
    const struct option any_model = {.type = OPTION_VARIANT, .variants = model_types};
    cJSON *given = parse_quoted_json(options);
    cJSON *attributes = parse_quoted_json(ATTRIBUTES);
    cJSON *resolved = options_resolve(&any_model, given, "model", err);
    struct model *model = NULL;

    *parameters = (struct parameters){.ranks = 1};
    if (resolved != NULL)
        model = create_resolved(resolved, attributes, parameters, err);

    cJSON_Delete(resolved);
    cJSON_Delete(attributes);
    cJSON_Delete(given);
    return model;
}

int64_t count_trained_weights(const char *options)
{
    struct pt_error err;
    struct parameters parameters;
    struct model *model = create_robot_model(options, &parameters, &err);
    int64_t count = 0;

    assert_made(model);
    for (const struct parameter *each = parameters.first; each != NULL; each = each->next)
        if (!each->spec.is_fixed && each->spec.momentum == 0)
            count += shape_elements(&each->spec.shape);

    model->type->destroy(model);
    parameters_free(&parameters);
    return count;
}

void assert_starts(const char *options, const struct weight_start *starts, size_t count)
{
    struct pt_error err;
    struct parameters parameters;
    struct model *model = create_robot_model(options, &parameters, &err);

    assert_made(model);
    for (size_t i = 0; i < count; i++) {
        const struct parameter *found = parameters.first;

        while (found != NULL && strcmp(found->name, starts[i].name) != 0)
            found = found->next;

        ck_assert_msg(found != NULL, "there is no %s", starts[i].name);
        ck_assert_int_eq(found->spec.initializer.distribution, starts[i].initializer.distribution);
        ck_assert_double_eq_tol(found->spec.initializer.scale, starts[i].initializer.scale, 1e-6);
    }

    model->type->destroy(model);
    parameters_free(&parameters);
}
