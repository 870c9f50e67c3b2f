/* Which decoder a recipe gets, and which it is refused. */
#include "worker/models/gpt/origin.h"

#include "base/memory.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"
#include "worker/models/gpt/gpt.h"

#define FIXTURE PTFLOW_SOURCE_DIR "/tests/fixtures/gpt/model"
#define PREFIX_ROWS 4

static struct pt_error err;
static const struct gpt_sizes small = {.layers = 2, .width = 8, .heads = 2};

static int survey(const char *written, int64_t tokens, int64_t max_length, struct gpt_shape *shape)
{
    const struct text_format format = {.vocabulary_size = tokens, .max_length = max_length};
    const struct stage_job job = {.rank = 1};
    cJSON *options = parse_quoted_json(written);
    int status = gpt_origin_survey(options, small, &format, PREFIX_ROWS, &job, shape, &err);

    cJSON_Delete(options);
    return status;
}

START_TEST(a_new_decoder_has_tables_for_its_text_and_a_pretrained_one_its_own_sizes)
{
    struct gpt_shape shape;

    assert_ok(survey("{'width': 12}", 30, 10, &shape));
    ck_assert(memcmp(&shape.sizes, &(struct gpt_sizes){2, 12, 2, 30, 14}, sizeof shape.sizes) == 0);
    ck_assert_int_eq(shape.inner_width, 48);
    ck_assert_double_eq(shape.attention_dropout, 0.1);

    assert_ok(survey("{'pretrained': '" FIXTURE "', 'width': 12, 'dropout': 0}", 30, 10, &shape));
    ck_assert(memcmp(&shape.sizes, &(struct gpt_sizes){2, 16, 4, 37, 16}, sizeof shape.sizes) == 0);
    ck_assert_int_eq(shape.inner_width, 22);
    ck_assert_double_eq(shape.embedding_dropout + shape.attention_dropout + shape.residual_dropout,
                        0);
}
END_TEST

static const struct {
    const char *options;
    int64_t tokens;
    int64_t max_length;
    const char *message;
} misfits[] = {
    {"{'pretrained': '" FIXTURE "'}", 38, 10, "not made with the pretrained decoder's tokenizer"},
    {"{'pretrained': '" FIXTURE "'}", 37, 13, "the decoder has 16 positions"},
    {"{'pretrained': 'nowhere'}", 37, 10, "is not a folder with a config.json"},
    {"{'words': 20}", 21, 10, "the tokenizer has 21 tokens"},
};

START_TEST(text_that_does_not_fit_is_refused)
{
    struct gpt_shape shape;

    ck_assert_int_lt(
        survey(misfits[_i].options, misfits[_i].tokens, misfits[_i].max_length, &shape), 0);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, misfits[_i].message);
}
END_TEST

static const char *const foreign_configs[][2] = {
    {"{'model_type': 'llama'}", "of type 'llama'"},
    {"{'n_layer': 2}", "has no 'model_type'"},
    {"{'model_type': 'gpt2', 'activation_function': 'relu'}", "is 'relu'"},
    {"{'model_type': 'gpt2', 'tie_word_embeddings': false}", "'tie_word_embeddings' is not true"},
    {"{'model_type': 'gpt2', 'scale_attn_by_inverse_layer_idx': true}", "is not false"},
    {"{'model_type': 'gpt2', 'n_head': 7}", "7 heads do not divide a width of 768"},
    {"{'model_type': 'gpt2', 'n_layer': 0}", "n_layer"},
};

START_TEST(a_config_that_would_compute_otherwise_is_refused)
{
    cJSON *config = parse_quoted_json(foreign_configs[_i][0]);
    struct gpt_shape shape;

    ck_assert_int_lt(gpt_shape_read(&shape, config, &err), 0);
    assert_contains(err.text, foreign_configs[_i][1]);
    cJSON_Delete(config);
}
END_TEST

START_TEST(a_team_is_checked_against_a_folder_but_not_yet_against_a_stage)
{
    cJSON *folder = parse_quoted_json("{'pretrained': '" FIXTURE "'}");
    cJSON *stage = parse_quoted_json("{'pretrained': '@decoder'}");

    assert_ok(gpt_origin_check_team(folder, small, 4, &err));
    assert_ok(gpt_origin_check_team(stage, small, 3, &err));
    ck_assert_int_lt(gpt_origin_check_team(folder, small, 3, &err), 0);
    assert_contains(err.text, "parallel.tensor: 3 ranks cannot divide the decoder's 4 heads");

    cJSON_Delete(folder);
    cJSON_Delete(stage);
}
END_TEST

static int64_t count_parameters(struct gpt_sizes sizes, int team_size)
{
    static const struct parameter_group group = {"all", .fused = false};
    static struct gpt gpt;
    struct parameters parameters = {.ranks = team_size, .team_size = team_size};
    struct gpt_shape shape = gpt_shape_of(sizes);
    int64_t count = 0;

    assert_ok(gpt_declare(&gpt, scope_of_file(&parameters, &group, "decoder"), &shape, &err));
    for (const struct parameter *each = parameters.first; each != NULL; each = each->next)
        count += tensor_elements(&each->tensor);

    parameters_free(&parameters);
    return count;
}

/* Only the positions, the norms and two biases a layer are not divided. */
START_TEST(the_presets_have_the_sizes_of_mplug_videos_decoders)
{
    const int64_t whole = INT64_C(2048) * (2048 + 24 * 6 + 2);

    ck_assert_int_eq(count_parameters(gpt3_1300_million, 1), 1317654528);
    ck_assert_int_eq(count_parameters(gpt3_2700_million, 1), 2653967360);
    ck_assert_int_eq(count_parameters(gpt3_1300_million, 8), (1317654528 - whole) / 8 + whole);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_new_decoder_has_tables_for_its_text_and_a_pretrained_one_its_own_sizes);
    tcase_add_loop_test(cases, text_that_does_not_fit_is_refused, 0, COUNT_OF(misfits));
    tcase_add_loop_test(cases, a_config_that_would_compute_otherwise_is_refused, 0,
                        COUNT_OF(foreign_configs));
    tcase_add_test(cases, a_team_is_checked_against_a_folder_but_not_yet_against_a_stage);
    tcase_add_test(cases, the_presets_have_the_sizes_of_mplug_videos_decoders);
}
