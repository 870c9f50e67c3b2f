/* ptflow with one type of stage. Its ranks are one team: they import a GPT-2, and compare what it
 * computes with what tests/oracle/gpt_reference.py wrote. Each logs its largest differences. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "ckpt/safetensors.h"
#include "orchestrator/cli/cli.h"
#include "worker/compute.h"
#include "worker/cuda_module.h"
#include "worker/models/arrangement.h"
#include "worker/models/gpt/gpt.h"
#include "worker/models/gpt/origin.h"
#include "worker/models/values.h"
#include "worker/train/import.h"

struct probe_config {
    const char *reference;
    double tolerance;
};

static const struct option probe_options[] = {
    {OPTION_FIELD(struct probe_config, reference), .type = OPTION_STRING, .required = true,
     .help = "The absolute path of the reference's folder."},
    {OPTION_FIELD(struct probe_config, tolerance), .type = OPTION_REAL, .preset = "2e-5", .max = 1,
     .help = "The share of a tensor's largest value by which any may differ."},
    {0},
};

/* The reference's gradients are imported as a second decoder, so that they are divided alike. */
struct decoder {
    struct parameters parameters;
    struct gpt gpt;
};

struct probe {
    struct probe_config config;
    struct compute compute;
    struct decoder decoder;
    struct decoder gradients;
    struct safetensors *expected;
    struct graph files; /* owns what is read from that */
    struct graph graph;
    struct gpt_text text;
    struct span own_prefix; /* its elements */
    const float *prefix;
    struct pt_error *err;
};

struct difference {
    double worst;
    double largest; /* of the expected values */
};

static void compare(struct difference *difference, const float *found, const float *expected,
                    int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        double gap = fabs((double)found[i] - expected[i]);

        difference->worst = fmax(difference->worst, isnan(gap) ? INFINITY : gap);
        difference->largest = fmax(difference->largest, fabsf(expected[i]));
    }
}

static int judge(const struct probe *probe, const char *what, struct difference difference)
{
    printf("%s: off by %.2g in %.3g\n", what, difference.worst, difference.largest);
    if (difference.worst <= probe->config.tolerance * difference.largest)
        return 0;
    return pt_fail(probe->err, "%s: off by %g in %g", what, difference.worst, difference.largest);
}

static int load_decoder(struct probe *probe, struct decoder *decoder, const struct gpt_shape *shape,
                        const char *path)
{
    static const struct parameter_group group = {"all", .fused = false};
    const struct communicator *team = probe->compute.group;
    struct parameters *parameters = &decoder->parameters;
    cJSON *options = cJSON_CreateObject();
    struct import import;

    *parameters = (struct parameters){
        .device = probe->compute.device,
        .rank = team->rank,
        .ranks = team->size,
        .team_size = team->size,
    };
    cJSON_AddStringToObject(options, "pretrained", path);
    gpt_origin_import(options, "decoder", &import);

    int status =
        gpt_declare(&decoder->gpt, scope_of_file(parameters, &group, "decoder"), shape, probe->err);

    if (status == 0)
        status = parameters_place(parameters, decoder == &probe->decoder, probe->err);
    if (status == 0)
        status = import_load(&import, parameters, NULL, probe->err);

    cJSON_Delete(options);
    return status;
}

static struct shape shape_of(const struct probe *probe, const char *name)
{
    return safetensors_find(probe->expected, name)->shape;
}

static float *read_floats(struct probe *probe, const char *name)
{
    struct shape shape = shape_of(probe, name);
    struct span all = {0, shape_elements(&shape)};
    float *values = graph_host_memory(&probe->files, float_bytes(all.count));

    if (values == NULL ||
        safetensors_read(probe->expected, name, &shape, all, values, probe->err) < 0)
        abort();
    return values;
}

static int32_t *read_integers(struct probe *probe, const char *name)
{
    struct shape shape = shape_of(probe, name);
    const float *values = read_floats(probe, name);
    int32_t *integers = graph_host_memory(&probe->files, float_bytes(shape_elements(&shape)));

    for (int64_t i = 0; i < shape_elements(&shape); i++)
        integers[i] = (int32_t)values[i];
    return integers;
}

static int load(struct probe *probe, const char *folder)
{
    struct gpt_shape shape;
    char model[PATH_MAX];
    char gradients[PATH_MAX];
    char expected[PATH_MAX];

    if (path_format(model, probe->err, "%s/model", folder) < 0 ||
        path_format(gradients, probe->err, "%s/gradients.safetensors", folder) < 0 ||
        path_format(expected, probe->err, "%s/expected.safetensors", folder) < 0 ||
        gpt_shape_load(&shape, model, probe->err) < 0)
        return -1;

    shape.embedding_dropout = 0;
    shape.attention_dropout = 0;
    shape.residual_dropout = 0;
    if (load_decoder(probe, &probe->decoder, &shape, model) < 0 ||
        load_decoder(probe, &probe->gradients, &shape, gradients) < 0)
        return -1;

    probe->expected = safetensors_open(expected, probe->err);
    return probe->expected != NULL ? 0 : -1;
}

static void read_text(struct probe *probe)
{
    struct shape prefix = shape_of(probe, "prefix"); /* [samples, rows, width] */
    struct span own = team_share(probe->compute.group, prefix.sizes[0]);
    int64_t elements = prefix.sizes[1] * prefix.sizes[2];

    probe->own_prefix = (struct span){own.first * elements, own.count * elements};
    probe->prefix = read_floats(probe, "prefix");
    probe->text = (struct gpt_text){
        .team = probe->compute.group,
        .samples = prefix.sizes[0],
        .keys = graph_host_memory(&probe->files, (size_t)prefix.sizes[0] * sizeof(uint64_t)),
        .offsets = read_integers(probe, "offsets"),
        .tokens = read_integers(probe, "tokens"),
        .prefix_rows = prefix.sizes[1],
    };
}

static void begin(struct probe *probe, bool training)
{
    int64_t width = probe->decoder.gpt.shape.sizes.width;
    struct span own = probe->own_prefix;

    graph_begin(&probe->graph, training);
    probe->text.prefix = graph_tensor(&probe->graph, FORMAT_FP32, own.count / width, width);
    values_upload(probe->compute.device, FORMAT_FP32, probe->text.prefix->values,
                  probe->prefix + own.first, own.count);
}

/* The text with no more than the first so many tokens of each sample. It lasts for the pass. */
static struct gpt_text cut_text(struct probe *probe, int32_t most)
{
    struct gpt_text text = probe->text;
    int32_t *offsets = reserve_ids(&probe->graph, text.samples + 1);
    int32_t *tokens = reserve_ids(&probe->graph, text.offsets[text.samples]);

    if (probe->graph.failed)
        abort();

    for (int64_t i = 0; i < text.samples; i++) {
        int32_t length = (int32_t)smaller(text.offsets[i + 1] - text.offsets[i], most);

        memcpy(tokens + offsets[i], text.tokens + text.offsets[i], (size_t)length * sizeof *tokens);
        offsets[i + 1] = offsets[i] + length;
    }

    text.offsets = offsets;
    text.tokens = tokens;
    return text;
}

/* expected has a row for each of a sample's prefix, and then for each of its tokens. */
static int compare_logits_after(struct probe *probe, int32_t tokens, const float *expected,
                                struct difference *difference)
{
    struct graph *graph = &probe->graph;
    const struct gpt *gpt = &probe->decoder.gpt;
    struct span words = gpt->words->rows;

    begin(probe, false);

    struct gpt_text text = cut_text(probe, tokens);
    struct team_rows owners = team_divide_rows(graph, text.team, NULL, text.samples);
    struct tensor *states = team_gather(graph, owners, gpt_last_states(graph, gpt, &text), NULL);
    struct tensor *logits = dot_products(graph, states, whole_table(graph, &gpt->words->tensor));
    const float *found = values_fetch(graph, logits, probe->err);

    if (found == NULL)
        return -1;

    for (int64_t i = 0; i < text.samples; i++) {
        int64_t first_token = probe->text.offsets[i] + (i + 1) * text.prefix_rows;
        int64_t row = first_token + text.offsets[i + 1] - text.offsets[i] - 1;

        compare(difference, found + i * words.count,
                expected + row * gpt->shape.sizes.words + words.first, words.count);
    }
    return 0;
}

/* The decoder gives states only where a text ends, so each text ends at each token in turn. */
static int check_logits(struct probe *probe)
{
    const int32_t *offsets = probe->text.offsets;
    const float *expected = read_floats(probe, "logits");
    struct difference difference = {0};
    int64_t longest = 0;

    for (int64_t i = 0; i < probe->text.samples; i++)
        longest = larger(longest, offsets[i + 1] - offsets[i]);

    for (int32_t tokens = 1; tokens <= longest; tokens++)
        if (compare_logits_after(probe, tokens, expected, &difference) < 0)
            return -1;
    return judge(probe, "logits", difference);
}

/* Sums the team's terms first, if each member has one. */
static int compare_on_device(struct probe *probe, struct difference *difference, float *found,
                             bool is_term, const float *expected, int64_t count)
{
    float *values = graph_host_memory(&probe->graph, float_bytes(count));

    if (graph_check(&probe->graph, probe->err) < 0 ||
        (is_term && comm_all_reduce(probe->compute.group, found, (size_t)count, probe->err) < 0) ||
        device_read(probe->compute.device, values, found, float_bytes(count), probe->err) < 0)
        return -1;

    compare(difference, values, expected, count);
    return 0;
}

static int check_parameter_gradients(struct probe *probe)
{
    const struct parameter *reference = probe->gradients.parameters.first;
    struct difference worst = {0, 1};

    for (const struct parameter *each = probe->decoder.parameters.first; each != NULL;
         each = each->next, reference = reference->next) {
        const float *expected = values_fetch(&probe->graph, &reference->tensor, probe->err);
        struct difference difference = {.largest = 1e-6}; /* the keys' bias has none */

        if (expected == NULL ||
            compare_on_device(probe, &difference, each->tensor.gradient, each->spec.parts == 1,
                              expected, tensor_elements(&each->tensor)) < 0)
            return -1;
        if (difference.worst > probe->config.tolerance * difference.largest)
            return judge(probe, each->name, difference);

        worst.worst = fmax(worst.worst, difference.worst / difference.largest);
    }
    return judge(probe, "each parameter's gradient, as a share of its largest", worst);
}

static int check_training(struct probe *probe, bool recomputes)
{
    struct graph *graph = &probe->graph;
    const struct parameters *parameters = &probe->decoder.parameters;
    struct difference of_loss = {0};
    struct difference of_prefix = {0};

    graph->kernels->clear(graph->device, parameters->gradients,
                          float_bytes(parameters->gradient_count));
    graph->recomputes = recomputes;
    begin(probe, true);

    float *figure = (float *)graph_upload(graph, &(float){0}, sizeof(float));

    graph_seed_loss(graph, gpt_caption_loss(graph, &probe->decoder.gpt, &probe->text, 1, figure));
    graph_backward(graph, NULL);

    if (compare_on_device(probe, &of_loss, figure, true, read_floats(probe, "loss"), 1) < 0 ||
        compare_on_device(probe, &of_prefix, probe->text.prefix->gradient, false,
                          read_floats(probe, "prefix_gradient") + probe->own_prefix.first,
                          probe->own_prefix.count) < 0)
        return -1;
    if (judge(probe, "loss", of_loss) < 0 || judge(probe, "the prefix's gradient", of_prefix) < 0)
        return -1;
    return check_parameter_gradients(probe);
}

/* The reference never stops, so its tokens count only up to the one that is taken for the end. */
static int check_generation(struct probe *probe, int32_t end_token)
{
    const int32_t *expected = read_integers(probe, "continuations");
    int64_t most = shape_of(probe, "continuations").sizes[1];
    int64_t samples = probe->text.samples;
    struct gpt_generation generation = {
        .lockstep = probe->compute.group,
        .end_token = end_token,
        .most_tokens = most,
        .tokens = graph_host_memory(&probe->files, (size_t)(samples * most) * sizeof(int32_t)),
        .lengths = graph_host_memory(&probe->files, (size_t)samples * sizeof(int32_t)),
    };

    begin(probe, false);
    if (gpt_generate(&probe->graph, &probe->decoder.gpt, &probe->text, &generation, probe->err) < 0)
        return -1;

    for (int64_t i = 0; i < samples; i++) {
        int length = 0;

        while (length < most && expected[i * most + length] != end_token)
            length++;
        if (generation.lengths[i] != length ||
            memcmp(generation.tokens + i * most, expected + i * most, float_bytes(length)) != 0)
            return pt_fail(probe->err, "text %d goes on otherwise", (int)i);
        printf("text %d: the same %d tokens follow\n", (int)i, length);
    }
    return 0;
}

static int check(struct probe *probe)
{
    graph_init(&probe->files, probe->compute.device, FORMAT_FP32);
    graph_init(&probe->graph, probe->compute.device, FORMAT_FP32);
    if (load(probe, probe->config.reference) < 0)
        return -1;

    read_text(probe);
    if (check_logits(probe) < 0 || check_training(probe, false) < 0 ||
        check_training(probe, true) < 0 || check_generation(probe, -1) < 0)
        return -1;
    return check_generation(probe, read_integers(probe, "continuations")[2]);
}

static int run(const struct stage_job *job, struct pt_error *err)
{
    static struct probe probe;
    int result = -1;

    probe.err = err;
    options_fill(probe_options, job->options, &probe.config);
    if (compute_open(&probe.compute, job, err) == 0 && check(&probe) == 0 &&
        compute_leave(&probe.compute, err) == 0)
        result = STAGE_DONE;

    graph_free(&probe.graph);
    graph_free(&probe.files);
    safetensors_close(probe.expected);
    parameters_free(&probe.gradients.parameters);
    parameters_free(&probe.decoder.parameters);
    compute_close(&probe.compute);
    return result;
}

static const struct stage_type probe_stage = {
    .variant = {"probe", "Checks a decoder.", probe_options},
    .ranks = STAGE_DEVICE_RANKS,
    .run = run,
};

int main(int argc, char **argv)
{
    static const struct option_variant *const types[] = {&probe_stage.variant, NULL};
    const struct product product = {.stage_types = types, .count_gpus = cuda_count_gpus};

    return cli_main(argc, argv, &product);
}
