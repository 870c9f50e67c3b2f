#include "worker/train/optimizer.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

struct optimizer_config {
    double lr;
    double weight_decay;
    double momentum;
    double beta1;
    double beta2;
    double epsilon;
};

/* What goes with one struct parameter_run. */
struct run_state {
    struct parameter_run *run;
    const struct optimizer_type *type;
    struct optimizer_config config; /* with no decay, for a run that has none */
    int moment_count;
    struct store moments[OPTIMIZER_MAX_MOMENTS];
};

struct optimizer {
    struct parameters *parameters;
    struct optimizer_step step;
    struct update *updates; /* room for one to a bucket */
    struct run_state runs[];
};

struct optimizer_type {
    struct option_variant variant;
    const char *moment_names[OPTIMIZER_MAX_MOMENTS];
    int (*count_moments)(const struct optimizer_config *config);
    struct update_rule (*rule)(const struct optimizer_config *config, struct optimizer_step step);
};

static struct optimizer_settings settings_at(const struct optimizer_config *config,
                                             struct schedule_factors factors)
{
    return (struct optimizer_settings){
        .rate = config->lr * factors.rate,
        .weight_decay = config->weight_decay * factors.weight_decay,
        .beta2 = config->beta2 + (factors.beta2_from - config->beta2) * factors.beta2_pull,
    };
}

#define FIELD(f) OPTION_FIELD(struct optimizer_config, f)

static const struct option sgd_options[] = {
    {FIELD(lr), .type = OPTION_REAL, .required = true, .min = 0, .max = 1e6,
     .help = "Peak learning rate."},
    {FIELD(momentum), .type = OPTION_REAL, .preset = "0.9", .min = 0, .max = 1, .below_max = true,
     .help = "Share of the last step that is carried into the next. At 0 no velocity is kept."},
    {FIELD(weight_decay), .type = OPTION_REAL, .preset = "0", .min = 0, .max = 1e6,
     .help = "Times the weight, it is added to the gradient. Biases and gains have none."},
    {0},
};

static int count_sgd_moments(const struct optimizer_config *config)
{
    return config->momentum > 0 ? 1 : 0;
}

static struct update_rule sgd_rule(const struct optimizer_config *config,
                                   struct optimizer_step step)
{
    struct optimizer_settings settings = settings_at(config, step.factors);
    struct sgd_rule rule = {
        .rate = (float)settings.rate,
        .momentum = (float)config->momentum,
        .decay = (float)settings.weight_decay,
    };

    return (struct update_rule){UPDATE_SGD, .sgd = rule};
}

static const struct optimizer_type sgd_optimizer = {
    .variant = {"sgd", "Stochastic gradient descent with momentum.", sgd_options},
    .moment_names = {"velocity"},
    .count_moments = count_sgd_moments,
    .rule = sgd_rule,
};

static const struct option adamw_options[] = {
    {FIELD(lr), .type = OPTION_REAL, .required = true, .min = 0, .max = 1e6,
     .help = "Peak learning rate."},
    {FIELD(beta1), .type = OPTION_REAL, .preset = "0.9", .min = 0, .max = 1, .below_max = true,
     .help = "How slowly the gradient's mean forgets."},
    {FIELD(beta2), .type = OPTION_REAL, .preset = "0.999", .min = 0, .max = 1, .below_max = true,
     .help = "How slowly the mean of its square forgets."},
    {FIELD(epsilon), .type = OPTION_REAL, .preset = "1e-6", .min = 1e-30, .max = 1,
     .help = "Added to the root of that mean before dividing by it."},
    {FIELD(weight_decay), .type = OPTION_REAL, .preset = "0.01", .min = 0, .max = 1e6,
     .help = "Times the rate, the share of a weight that each step removes. Biases and gains have "
             "none."},
    {0},
};

static int count_adamw_moments(const struct optimizer_config *config)
{
    (void)config;
    return 2;
}

static struct update_rule adamw_rule(const struct optimizer_config *config,
                                     struct optimizer_step step)
{
    struct optimizer_settings settings = settings_at(config, step.factors);
    struct adamw_rule rule = {
        .rate = (float)settings.rate,
        .beta1 = (float)config->beta1,
        .beta2 = (float)settings.beta2,
        .epsilon = (float)config->epsilon,
        .decay = (float)settings.weight_decay,
    };

    /* From the rounded betas, which are the ones that the moments really follow. A beta2 that moves
     * counts as if it had always been what it is now, as in PyTorch. */
    rule.first_correction = (float)(1 / (1 - pow(rule.beta1, (double)step.update)));
    rule.second_correction = (float)(1 / (1 - pow(rule.beta2, (double)step.update)));
    return (struct update_rule){UPDATE_ADAMW, .adamw = rule};
}

static const struct optimizer_type adamw_optimizer = {
    .variant = {"adamw", "Adam with decoupled weight decay.", adamw_options},
    .moment_names = {"first_moment", "second_moment"},
    .count_moments = count_adamw_moments,
    .rule = adamw_rule,
};

static const struct option no_options[] = {{0}};

/* Its config is all zeros. So a fused group, which has to take some step, stays as it is. */
static const struct optimizer_type frozen_optimizer = {
    .variant = {"frozen", "Leaves the group as it starts, with no gradient and no state.",
                no_options},
    .count_moments = count_sgd_moments,
    .rule = sgd_rule,
};

const struct option_variant *const optimizer_types[] = {
    &adamw_optimizer.variant,
    &sgd_optimizer.variant,
    &frozen_optimizer.variant,
    NULL,
};

static struct option_choice choice_for(const cJSON *options, const struct parameter_group *group)
{
    const cJSON *own = json_member(options, group->name);

    return options_choice(optimizer_types,
                          own != NULL ? own : json_member(options, OPTIMIZER_DEFAULT_GROUP));
}

static bool is_frozen(const cJSON *options, const struct parameter_group *group)
{
    return choice_for(options, group).variant == &frozen_optimizer.variant;
}

static int check_fused(const struct parameter_group *group, enum format format,
                       struct option_choice choice, struct pt_error *err)
{
    struct optimizer_config config;

    if (choice.variant != &sgd_optimizer.variant)
        return pt_reject(err,
                         "optimizer.%s.type: this group's gradient is never stored, so it takes "
                         "only \"sgd\" or \"frozen\"",
                         group->name);

    options_fill(sgd_options, choice.options, &config);
    if (format != FORMAT_FP32 && config.momentum > 0)
        return pt_reject(err,
                         "optimizer.%s.momentum: is %g, and weights that are kept in bf16 have no "
                         "momentum; set it to 0, or keep them in fp32",
                         group->name, config.momentum);
    return 0;
}

int optimizer_check(struct option_choice model, const cJSON *options, struct pt_error *err)
{
    const struct model_type *type = model_type_of(model);
    bool trains = false;

    for (const struct parameter_group *group = type->groups; group->name != NULL; group++) {
        enum format format =
            type->group_format != NULL ? type->group_format(model.options, group) : FORMAT_FP32;

        if (is_frozen(options, group))
            continue;
        if (group->fused && check_fused(group, format, choice_for(options, group), err) < 0)
            return -1;
        trains = true;
    }

    if (!trains)
        return pt_reject(err, "optimizer: every group is frozen, so there is nothing to train; "
                              "give one another type");
    return 0;
}

void optimizer_freeze(struct parameters *parameters, const cJSON *options)
{
    for (struct parameter *each = parameters->first; each != NULL; each = each->next)
        each->tensor.is_constant |= is_frozen(options, each->group);
}

static int open_run(struct run_state *state, struct parameters *parameters, const cJSON *options,
                    struct pt_error *err)
{
    const struct parameter *leader = state->run->leader;
    struct option_choice choice = choice_for(options, leader->group);
    char purpose[PARAMETER_NAME_SIZE];

    if (leader->tensor.is_constant)
        choice.variant = &frozen_optimizer.variant;

    state->type = (const struct optimizer_type *)choice.variant;
    options_fill(choice.variant->options, choice.options, &state->config);
    if (!leader->spec.decays)
        state->config.weight_decay = 0;

    snprintf(purpose, sizeof purpose, "the state of optimizer.%s", leader->group->name);
    state->moment_count = state->type->count_moments(&state->config);
    for (int i = 0; i < state->moment_count; i++)
        if (parameters_reserve_store(parameters, state->run, &state->moments[i], purpose, err) < 0)
            return -1;
    return 0;
}

static int open_runs(struct optimizer *optimizer, const cJSON *options, struct pt_error *err)
{
    struct parameters *parameters = optimizer->parameters;

    optimizer->updates = memory_allocate(parameters->bucket_count, sizeof *optimizer->updates, err);
    if (optimizer->updates == NULL)
        return -1;

    for (size_t i = 0; i < parameters->run_count; i++) {
        optimizer->runs[i].run = &parameters->runs[i];
        if (open_run(&optimizer->runs[i], parameters, options, err) < 0)
            return -1;
    }
    return 0;
}

struct optimizer *optimizer_create(struct parameters *parameters, const cJSON *options,
                                   struct pt_error *err)
{
    size_t bytes = sizeof(struct optimizer) + parameters->run_count * sizeof(struct run_state);
    struct optimizer *optimizer = memory_allocate(1, bytes, err);

    if (optimizer == NULL)
        return NULL;

    optimizer->parameters = parameters;
    if (open_runs(optimizer, options, err) < 0) {
        optimizer_destroy(optimizer);
        return NULL;
    }
    return optimizer;
}

void optimizer_destroy(struct optimizer *optimizer)
{
    if (optimizer == NULL)
        return;

    struct device *device = optimizer->parameters->device;

    for (size_t i = 0; i < optimizer->parameters->run_count; i++)
        for (int j = 0; j < OPTIMIZER_MAX_MOMENTS; j++)
            device->kernels->release(device, optimizer->runs[i].moments[j].data);
    free(optimizer->updates);
    free(optimizer);
}

void optimizer_reset(struct optimizer *optimizer)
{
    const struct parameters *parameters = optimizer->parameters;
    struct device *device = parameters->device;

    device->kernels->clear(device, parameters->gradients, float_bytes(parameters->gradient_count));
    for (size_t i = 0; i < parameters->run_count; i++) {
        const struct run_state *state = &optimizer->runs[i];

        for (int j = 0; j < state->moment_count; j++)
            device->kernels->clear(device, state->moments[j].data,
                                   float_bytes(state->run->elements / state->run->shards));
    }
}

static const struct run_state *state_of(const struct optimizer *optimizer,
                                        const struct parameter *parameter)
{
    return &optimizer->runs[parameter->bucket->run - optimizer->parameters->runs];
}

static float *moment_of(const struct run_state *state, const struct parameter *parameter, int index)
{
    assert(parameter->spec.format == FORMAT_FP32);

    return parameter_held_in(parameter, &state->moments[index]);
}

void optimizer_prepare(struct optimizer *optimizer, struct optimizer_step step)
{
    optimizer->step = step;

    for (struct parameter *each = optimizer->parameters->first; each != NULL; each = each->next) {
        const struct run_state *state = state_of(optimizer, each);

        if (each->group->fused)
            each->sgd = (struct fused_sgd){
                .rule = sgd_rule(&state->config, step).sgd,
                .velocities = state->moment_count > 0 ? moment_of(state, each, 0) : NULL,
                .rounding_key = random_purpose(step.key, each->name),
            };
    }
}

static struct update describe_update(const struct optimizer *optimizer,
                                     const struct run_state *state, const struct bucket *bucket)
{
    const struct store *stores = state->run->stores;

    return (struct update){
        .count = bucket_slice(bucket),
        .weights = store_slice(&stores[PLANE_VALUES], bucket),
        .rounded = store_slice(&stores[PLANE_ROUNDED], bucket),
        .gradients = store_slice(&stores[PLANE_GRADIENTS], bucket),
        .moments = {store_slice(&state->moments[0], bucket),
                    store_slice(&state->moments[1], bucket)},
        .rule = state->type->rule(&state->config, optimizer->step),
    };
}

/* One for each slice, or one for all where they lie end to end. Returns how many. */
static int64_t list_updates(const struct optimizer *optimizer, const struct run_state *state,
                            struct update *updates)
{
    int64_t count = 0;

    for (const struct bucket *each = state->run->first_bucket; each != NULL; each = each->next) {
        if (count > 0 && state->run->shards == 1)
            updates->count += bucket_slice(each);
        else
            updates[count++] = describe_update(optimizer, state, each);
    }
    return count;
}

void optimizer_apply(struct optimizer *optimizer, const float *guard)
{
    const struct parameters *parameters = optimizer->parameters;
    struct device *device = parameters->device;
    struct optimization optimization = {
        .updates = optimizer->updates,
        .gradient_factor = 1 / optimizer->step.loss_scale,
        .guard = guard,
        .clip_norm = optimizer->step.clip_norm,
        .format = parameters->format,
    };

    for (size_t i = 0; i < parameters->run_count; i++) {
        struct parameter_run *run = &parameters->runs[i];

        if (run->stores[PLANE_GRADIENTS].data == NULL)
            continue;

        optimization.count +=
            list_updates(optimizer, &optimizer->runs[i], optimizer->updates + optimization.count);
        run->version++;
    }

    /* A checkpoint's copy may still be reading the old weights. */
    device->kernels->follow(device, QUEUE_COMPUTE, QUEUE_SAVE);
    device->kernels->optimize(device, &optimization);
}

/* Of a group's runs, one that decays knows its weight_decay. */
static bool speaks_before(const struct run_state *first, const struct run_state *second)
{
    const struct parameter *one = first->run->leader;
    const struct parameter *other = second->run->leader;

    return one->group != other->group ? one->group < other->group : one->spec.decays;
}

struct optimizer_settings optimizer_settings(const struct optimizer *optimizer)
{
    const struct run_state *first = NULL;

    for (size_t i = 0; i < optimizer->parameters->run_count; i++) {
        const struct run_state *state = &optimizer->runs[i];

        if (state->type != &frozen_optimizer && (first == NULL || speaks_before(state, first)))
            first = state;
    }
    if (first == NULL)
        return (struct optimizer_settings){0};

    struct optimizer_settings settings = settings_at(&first->config, optimizer->step.factors);

    if (first->type != &adamw_optimizer)
        settings.beta2 = 0;
    return settings;
}

int optimizer_moments(const struct optimizer *optimizer, const struct parameter *parameter,
                      struct moment moments[OPTIMIZER_MAX_MOMENTS])
{
    const struct run_state *state = state_of(optimizer, parameter);

    for (int i = 0; i < state->moment_count; i++)
        moments[i] = (struct moment){state->type->moment_names[i], moment_of(state, parameter, i)};
    return state->moment_count;
}
