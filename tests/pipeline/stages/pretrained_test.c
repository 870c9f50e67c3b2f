#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/reporter_owner.h"
#include "base/thread.h"
#include "pipeline/stages/hub/settings.h"
#include "tests/pipeline/stages/harness.h"
#include "tests/pipeline/stages/mock_hub.h"
#include "tests/support/test.h"

#define MODEL "{'name': 'owner/model'}"
#define WEIGHTS "GET /storage/model.safetensors"
#define CACHED "home/.cache/huggingface/hub/models--owner--model"
#define SNAPSHOT CACHED "/snapshots/" MOCK_COMMIT
#define BUSY "503 Busy\r\nRetry-After: 0"
#define OUTPUT "config.json model.safetensors pretrained.json tokenizer_config.json vocab.txt"

static const char *const wanted[] = {"config.json", "model.safetensors", "tokenizer_config.json",
                                     "vocab.txt"};

static void write_weights(const char *path, const char *tensor, size_t bytes)
{
    struct buffer file = {0};
    uint64_t length = 120;
    char header[121];

    snprintf(header, sizeof header,
             "{\"%s\":{\"dtype\":\"U8\",\"shape\":[%zu],\"data_offsets\":[0,%zu]}}", tensor, bytes,
             bytes);
    buffer_append(&file, &length, sizeof length);
    buffer_print(&file, "%-120s", header);
    for (size_t i = 0; i < bytes; i++)
        buffer_append(&file, &(uint8_t){(uint8_t)(i % 251)}, 1);
    test_write_bytes(path, file.data, file.size);
    buffer_free(&file);
}

static void set_up(void)
{
    test_write_text("repository/README.md", "A model.\n");
    test_write_text("repository/config.json", "{}\n");
    test_write_text("repository/modeling.py", "pass\n");
    test_write_text("repository/pytorch_model.bin", "PK\3\4");
    test_write_text("repository/tokenizer_config.json", "{\"do_lower_case\": true}\n");
    test_write_text("repository/vocab.txt", "a\nb\n");
    write_weights("repository/model.safetensors", "w", 100000);
    mock_hub_start();
}

static void shard_the_weights(void)
{
    ck_assert_int_eq(unlink("repository/model.safetensors"), 0);
    write_weights("repository/model-1.safetensors", "a", 10);
    write_weights("repository/model-2.safetensors", "b", 20);
    write_weights("repository/model.fp16.safetensors", "a", 5);
    test_write_text("repository/model.safetensors.index.json",
                    "{\"weight_map\": {\"a\": \"model-1.safetensors\", "
                    "\"b\": \"model-2.safetensors\"}}");
}

static void assert_same_file(const char *name)
{
    struct pt_error err;
    char path[PATH_MAX];
    size_t sizes[2];
    char *contents[2];

    for (int i = 0; i < 2; i++) {
        assert_ok(path_format(path, &err, "%s/%s", i == 0 ? "out" : "repository", name));
        contents[i] = test_read_file(path, &sizes[i]);
    }
    ck_assert_msg(sizes[0] == sizes[1] && memcmp(contents[0], contents[1], sizes[0]) == 0,
                  "%s differs", name);
    free(contents[0]);
    free(contents[1]);
}

static void assert_fetches(const char *options)
{
    run_stage(&pretrained_stage, options, "out", 1);
    assert_listing("out", OUTPUT);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        assert_same_file(wanted[i]);
}

static void assert_fails(const char *options, enum pt_error_kind kind, const char *message)
{
    struct pt_error err;

    ck_assert_int_eq(run_job(&pretrained_stage, options, (struct stage_job){.output = "out"}, &err),
                     -1);
    assert_contains(err.text, message);
    ck_assert_int_eq(err.kind, kind);
    ck_assert_ptr_null(strstr(err.text, "secret"));
    ck_assert(!path_exists("out/pretrained.json"));
}

static void assert_recorded(const char *part)
{
    char *record = test_read_file("out/pretrained.json", NULL);

    assert_contains(record, part);
    free(record);
}

static const char *partial_weights(void)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof path, "out/%s.part", mock_hub_checksum("model.safetensors"));
    return path;
}

static int64_t size_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : 0;
}

static void assert_resumes(void)
{
    int64_t held = size_of(partial_weights());
    char line[128];

    ck_assert_int_gt(held, 0);
    ck_assert(!path_exists("out/model.safetensors"));
    snprintf(line, sizeof line, WEIGHTS " from=%jd ", (intmax_t)held);

    mock_hub_move(MOCK_COMMIT);
    assert_fetches(MODEL);
    assert_contains(mock_hub_log(), line);
    ck_assert_int_eq(mock_hub_count("vocab.txt"), 0);
}

START_TEST(fetches_what_a_model_needs_from_one_commit)
{
    assert_fetches(MODEL);
    ck_assert_int_eq(mock_hub_count("/main/"), 1);
    ck_assert_int_eq(mock_hub_count("GET /owner/model/resolve/" MOCK_COMMIT), COUNT_OF(wanted));

    /* The checksums are those of `git hash-object` and `sha256sum`. */
    assert_recorded("\"commit\": \"" MOCK_COMMIT "\"");
    assert_recorded("\"git_blob\": \"422c2b7ab3b3c668038da977e4e93a5fc623169c\"");
    assert_recorded("\"1941a06e0a52f850573bea589847f063e4f17c29cefd93849f555106b5780c26\"");
}

START_TEST(follows_an_old_name_to_a_pull_request)
{
    setenv("HF_TOKEN", "secret", 1);
    assert_fetches("{'name': 'model', 'revision': 'refs/pr/1'}");
    assert_contains(mock_hub_log(),
                    "HEAD /owner/model/resolve/refs%2Fpr%2F1/config.json from=0 token=secret");
}

START_TEST(a_branch_that_moves_between_attempts_leaves_nothing_of_the_old_commit)
{
    mock_hub_plant((struct mock_fault){WEIGHTS, 1, MOCK_CUT, .bytes = 1000});
    mock_hub_plant((struct mock_fault){WEIGHTS, 8, MOCK_REPLY, .reply = BUSY});
    assert_fails(MODEL, PT_LASTING, "failed 8 times in a row: it answers HTTP 503");
    ck_assert_int_eq(size_of(partial_weights()), 1000);

    shard_the_weights();
    test_write_text("repository/vocab.txt", "b\na\n");
    ck_assert_int_eq(unlink("repository/tokenizer_config.json"), 0);
    mock_hub_move(MOCK_LATER_COMMIT);

    run_stage(&pretrained_stage, MODEL, "out", 1);
    assert_listing("out", "config.json model-1.safetensors model-2.safetensors "
                          "model.safetensors.index.json pretrained.json vocab.txt");
    assert_same_file("vocab.txt");
    assert_same_file("model-2.safetensors");
    assert_recorded(MOCK_LATER_COMMIT);
}

static const struct {
    struct mock_fault faults[2];
    const char *then; /* the request that recovers */
} mishaps[] = {
    {{{WEIGHTS, 12, MOCK_CUT, .bytes = 1000}}, WEIGHTS " from=12000 "},
    {{{WEIGHTS, 2, MOCK_CUT_UNSIZED, .bytes = 1000}}, WEIGHTS " from=2000 "},
    {{{WEIGHTS, 1, MOCK_CUT, .bytes = 1000}, {WEIGHTS, 1, MOCK_WHOLE, .bytes = 0}},
     WEIGHTS " from=1000 "},
    {{{WEIGHTS, 1, MOCK_STALL, .bytes = 1000}}, WEIGHTS " from=1000 "},
    {{{WEIGHTS, 1, MOCK_FLIP, .bytes = 0}}, WEIGHTS " from=0 "},
    {{{"vocab.txt", 1, MOCK_FLIP, .bytes = 0}}, "vocab.txt from=0 "},
    {{{"/tree/", 1, MOCK_CUT, .bytes = 50}}, "?cursor=1 from=0 "},
    {{{"HEAD", 7, MOCK_REPLY, .reply = BUSY}}, WEIGHTS},
    {{{WEIGHTS, 7, MOCK_REPLY, .reply = "429 Slow\r\nRateLimit: \"resolvers\";r=0;t=0"}}, WEIGHTS},
};

START_TEST(recovers_within_the_attempt)
{
    if (mishaps[_i].faults[0].mischief == MOCK_STALL)
        setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1", 1);
    mock_hub_plant(mishaps[_i].faults[0]);
    mock_hub_plant(mishaps[_i].faults[1]);

    assert_fetches(MODEL);
    assert_contains(mock_hub_log(), mishaps[_i].then);
}

START_TEST(resumes_after_a_kill)
{
    struct pt_error err;

    mock_hub_plant((struct mock_fault){WEIGHTS, 1, MOCK_STALL, .bytes = 90000});

    const char *partial = partial_weights();
    pid_t child = fork(); /* while the idle mock holds no lock that the child would need */

    ck_assert_int_ge(child, 0);
    if (child == 0)
        _exit(run_job(&pretrained_stage, MODEL, (struct stage_job){.output = "out"}, &err));

    while (size_of(partial) == 0 && waitpid(child, NULL, WNOHANG) == 0)
        usleep(1000);
    ck_assert_int_eq(kill(child, SIGKILL), 0);
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    assert_resumes();
}

START_TEST(starts_again_when_what_it_continued_was_spoilt)
{
    test_write_text(partial_weights(), "rubbish");
    assert_fetches(MODEL);
    assert_contains(mock_hub_log(), WEIGHTS " from=7 ");
    assert_contains(mock_hub_log(), WEIGHTS " from=0 ");
}

/* Returns the stage's reports, for the caller to free. */
static char *run_with_reporter(enum stage_outcome expected)
{
    struct pt_error err = {0};
    int reports = open("reports", O_WRONLY | O_CREAT, 0600);

    reporter_catch_signals();

    struct stage_job job = {.output = "out", .reporter = reporter_create(reports, 1, 0, 1, &err)};

    assert_made(job.reporter);
    ck_assert_msg(run_job(&pretrained_stage, MODEL, job, &err) == (int)expected, "%s", err.text);
    assert_ok(reporter_finish(job.reporter, REPORT_DONE, "", &err));
    reporter_destroy(job.reporter);
    close(reports);
    return test_read_file("reports", NULL);
}

START_TEST(leaves_a_download_to_be_resumed)
{
    mock_hub_plant((struct mock_fault){WEIGHTS, 1, MOCK_CUT, .bytes = 1000});
    mock_hub_plant((struct mock_fault){WEIGHTS, 1, MOCK_TRICKLE, .bytes = 1000});

    char *reports = run_with_reporter(STAGE_LEFT);

    assert_contains(reports, "MiB");
    free(reports);
    assert_resumes();
}

static void *ask_to_leave_once_warned(void *unused)
{
    struct buffer reports = {0};
    struct pt_error err;

    while (strstr(buffer_text(&reports), "trying again") == NULL) {
        usleep(1000);
        buffer_truncate(&reports, 0);
        file_read("reports", 1 << 20, &reports, &err);
    }
    buffer_free(&reports);
    kill(getpid(), SIGUSR1);
    return unused;
}

START_TEST(waits_as_long_as_it_is_told_but_leaves_meanwhile)
{
    struct pt_error err;
    pthread_t thread;

    mock_hub_plant((struct mock_fault){"HEAD", 1, MOCK_REPLY, .reply = "429 \r\nRetry-After: 500"});
    assert_ok(thread_start(&thread, ask_to_leave_once_warned, NULL, "asks to leave", &err));

    char *reports = run_with_reporter(STAGE_LEFT);

    pthread_join(thread, NULL);
    assert_contains(reports, "too many requests; trying again in 500 s");
    ck_assert_int_eq(mock_hub_count("token="), 1);
    free(reports);
}

static const struct {
    const char *options;
    struct mock_fault fault;
    enum pt_error_kind kind;
    const char *message;
} failures[] = {
    {"{'name': 'owner/other'}", {0}, PT_BAD_INPUT, "or private (HTTP 401: Invalid username"},
    {"{'name': 'owner/model', 'revision': 'v2'}",
     {0},
     PT_BAD_INPUT,
     "owner/model at 'v2': has no such branch, tag or commit"},
    {MODEL,
     {"HEAD", 1, MOCK_REPLY, .reply = "403 Forbidden\r\nX-Error-Code: GatedRepo"},
     PT_BAD_INPUT,
     "is gated; accept its terms"},
    {"{'name': 'owner/model', 'revision': '" MOCK_LATER_COMMIT "'}",
     {"HEAD", 1, MOCK_REPLY, .reply = "200 OK\r\nX-Repo-Commit: " MOCK_COMMIT},
     PT_BAD_INPUT,
     "offers the commit " MOCK_COMMIT " instead"},
    {MODEL, {"HEAD", 1, MOCK_REPLY, .reply = "200 OK"}, PT_LASTING, "it is not a model hub"},
    {MODEL, {"/tree/", 1, MOCK_REPLY, .reply = "200 OK"}, PT_LASTING, "files makes no sense"},
    {MODEL,
     {"HEAD", 11, MOCK_REPLY, .reply = "302 Found\r\nLocation: /again"},
     PT_LASTING,
     "redirects without end"},
    {MODEL,
     {WEIGHTS, 1, MOCK_REPLY, .reply = "302 Found\r\nLocation: file:///no/such/file"},
     PT_LASTING,
     "redirects to an address that is not https"},
    {MODEL, {WEIGHTS, 2, MOCK_FLIP, .bytes = 0}, PT_LASTING, "model.safetensors: came twice"},
    {MODEL, {WEIGHTS, 1, MOCK_SURPLUS, .bytes = 0}, PT_LASTING, "more came than the 100128 bytes"},
};

START_TEST(says_why_it_fails)
{
    setenv("HF_TOKEN", "secret", 1);
    mock_hub_plant(failures[_i].fault);
    assert_fails(failures[_i].options, failures[_i].kind, failures[_i].message);
    ck_assert(!path_exists("out/model.safetensors"));
}

START_TEST(says_that_there_is_no_network)
{
    char endpoint[64];

    snprintf(endpoint, sizeof endpoint, "http://me:secret@%s/",
             mock_hub_dead_address() + strlen("http://"));
    setenv("HF_ENDPOINT", endpoint, 1);
    assert_fails(MODEL, PT_LASTING, "cannot reach 127.0.0.1:");
}

START_TEST(an_index_names_no_file_outside_the_folder)
{
    shard_the_weights();
    write_weights("outside.safetensors", "a", 10);
    test_write_text("repository/model.safetensors.index.json",
                    "{\"weight_map\": {\"a\": \"../outside.safetensors\"}}");

    assert_fails(MODEL, PT_BAD_INPUT, "its shard must be a file beside the index");
    ck_assert_int_eq(mock_hub_count("outside"), 0);
}

START_TEST(never_asks_for_a_pickle)
{
    shard_the_weights();
    test_write_text("repository/model.safetensors.index.json",
                    "{\"weight_map\": {\"a\": \"pytorch_model.bin\"}}");
    assert_fails(MODEL, PT_BAD_INPUT, "names pytorch_model.bin, which is no safetensors file");

    ck_assert_int_eq(unlink("repository/model.safetensors.index.json"), 0);
    assert_fails(MODEL, PT_BAD_INPUT, "has its weights only as a pickle");
    ck_assert_int_eq(mock_hub_count(".bin"), 0);

    test_write_text("repository/model.safetensors", "PK\3\4");
    assert_fails(MODEL, PT_BAD_INPUT, "model.safetensors: is a pickle file");
}

START_TEST(refuses_what_is_no_name_or_revision)
{
    static const char *const wrong[] = {
        "{'name': ''}",
        "{'name': './model'}",
        "{'name': 'a/..'}",
        "{'name': 'a/b/c'}",
        "{'name': 'a/b?c'}",
        "{'name': 'a', 'revision': ''}",
        "{'name': 'a', 'revision': 'b/../c'}",
    };
    struct pt_error err;

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        cJSON *options = resolve_options(&pretrained_stage, wrong[i]);

        ck_assert_msg(pretrained_stage.check(options, &err) < 0, "%s passed", wrong[i]);
        cJSON_Delete(options);
    }
}

START_TEST(shows_the_token_to_the_hub_alone)
{
    test_write_text("home/.cache/huggingface/token", "\xef\xbb\xbf secret\r\n");
    assert_fetches(MODEL);
    assert_contains(mock_hub_log(), WEIGHTS " from=0 token=-");
    ck_assert_int_eq(mock_hub_count("token=secret"), mock_hub_count("token=") - 1);
}

START_TEST(goes_through_a_proxy)
{
    unsetenv("no_proxy");
    setenv(_i == 0 ? "http_proxy" : "HTTP_PROXY", mock_hub_address(), 1);
    setenv("HF_ENDPOINT", mock_hub_dead_address(), 1);
    assert_fetches(MODEL);
    ck_assert_int_eq(mock_hub_count(" http://127.0.0.1:"), mock_hub_count("token="));
}

START_TEST(ranks_the_variables_as_the_hubs_own_client_does)
{
    /* Each overrides those before it. */
    static const char *const caches[][3] = {
        {"HF_HOME", "", "home/.cache/huggingface/hub"},
        {"XDG_CACHE_HOME", "x", "x/huggingface/hub"},
        {"HF_HOME", "~/h", "home/h/hub"},
        {"HUGGINGFACE_HUB_CACHE", "old", "old"},
        {"HF_HUB_CACHE", "new", "new"},
    };
    static const char *const tokens[][3] = {
        {"HF_TOKEN", "", "at_home"},
        {"HF_TOKEN_PATH", "elsewhere", "in_file"},
        {"HUGGING_FACE_HUB_TOKEN", "old", "old"},
        {"HF_TOKEN", "new", "new"},
        {"HF_HUB_DISABLE_IMPLICIT_TOKEN", "True", ""},
    };
    struct hub_settings settings;
    struct pt_error err;

    for (size_t i = 0; i < COUNT_OF(caches); i++) {
        setenv(caches[i][0], caches[i][1], 1);
        assert_ok(hub_settings_read(&settings, &err));
        ck_assert_str_eq(settings.cache, caches[i][2]);
    }

    test_write_text("home/h/token", "at_home");
    test_write_text("elsewhere", "in_file");
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        setenv(tokens[i][0], tokens[i][1], 1);
        assert_ok(hub_settings_read(&settings, &err));
        ck_assert_str_eq(settings.token, tokens[i][2]);
    }
}

static const char *const wrong_variables[][3] = {
    {"HF_ENDPOINT", "127.0.0.1", "$HF_ENDPOINT must start with https://"},
    {"HF_TOKEN", "secret\r\nX: y", "$HF_TOKEN: must hold the token alone"},
    {"HF_HUB_ETAG_TIMEOUT", "soon", "$HF_HUB_ETAG_TIMEOUT must be a whole number"},
    {"REQUESTS_CA_BUNDLE", "gone.pem", "$REQUESTS_CA_BUNDLE: there is no gone.pem"},
    {"TRANSFORMERS_OFFLINE", "yes", "run `hf download owner/model --revision main`"},
};

START_TEST(names_the_variable_that_stops_it)
{
    setenv(wrong_variables[_i][0], wrong_variables[_i][1], 1);
    assert_fails(MODEL, PT_BAD_INPUT, wrong_variables[_i][2]);
    ck_assert_str_eq(mock_hub_log(), "");
}

static void fill_cache(bool has_links)
{
    struct pt_error err;
    char source[PATH_MAX];
    char blob[PATH_MAX];
    char path[PATH_MAX];

    test_write_text(CACHED "/refs/main", MOCK_COMMIT);
    assert_ok(folder_create(CACHED "/blobs", &err));
    assert_ok(folder_create(SNAPSHOT, &err));

    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        assert_ok(path_format(source, &err, "repository/%s", wanted[i]));
        assert_ok(path_format(blob, &err, "../../blobs/%s", mock_hub_checksum(wanted[i])));
        assert_ok(path_format(path, &err, SNAPSHOT "/%s", has_links ? blob : wanted[i]));
        assert_ok(output_copy(source, path, &err));

        assert_ok(path_format(path, &err, SNAPSHOT "/%s", wanted[i]));
        ck_assert(!has_links || symlink(blob, path) == 0);
    }
}

START_TEST(downloads_only_what_the_cache_has_not_got_sound)
{
    fill_cache(true);
    test_flip_bit(SNAPSHOT "/vocab.txt", 0);
    mock_hub_move(MOCK_LATER_COMMIT);

    assert_fetches(MODEL);
    ck_assert_int_eq(mock_hub_count("GET /owner"), 1);
    ck_assert_int_eq(mock_hub_count("vocab.txt"), 1);
}

START_TEST(offline_gives_the_same_folder)
{
    run_stage(&pretrained_stage, MODEL, "online", 1);
    fill_cache(true);
    mock_hub_move(MOCK_LATER_COMMIT);
    setenv("HF_HUB_OFFLINE", "1", 1);

    assert_fetches(MODEL);
    assert_same_folders("online", "out");
    ck_assert_str_eq(mock_hub_log(), "");
}

START_TEST(the_cache_stands_in_for_a_hub_that_is_down)
{
    fill_cache(false);
    mock_hub_plant((struct mock_fault){"HEAD", 8, MOCK_REPLY, .reply = BUSY});

    char *reports = run_with_reporter(STAGE_DONE);

    assert_contains(reports, "taking commit " MOCK_COMMIT " from the local cache");
    assert_contains(reports, "vocab.txt is not verified");
    assert_same_file("model.safetensors");
    free(reports);
}

START_TEST(offline_refuses_a_damaged_or_incomplete_cache)
{
    fill_cache(true);
    setenv("HF_HUB_OFFLINE", "ON", 1);
    assert_fails("{'name': 'owner/model', 'revision': 'v2'}", PT_BAD_INPUT, "lacks that revision");

    test_flip_bit(SNAPSHOT "/model.safetensors", -1);
    assert_fails(MODEL, PT_BAD_INPUT, "its model.safetensors, is damaged");

    ck_assert_int_eq(unlink(SNAPSHOT "/vocab.txt"), 0);
    ck_assert_int_eq(unlink(SNAPSHOT "/tokenizer_config.json"), 0);
    assert_fails(MODEL, PT_BAD_INPUT, "has neither a tokenizer nor a preprocessor");

    test_write_text(CACHED "/trees/" MOCK_COMMIT ".json",
                    "{\"format_version\": 1, \"files\": {\"config.json\": {\"size\": 3}, "
                    "\"merges.txt\": {\"size\": 1}, \"model.safetensors\": {\"size\": 1}}}");
    assert_fails(MODEL, PT_BAD_INPUT, "lacks merges.txt");
}

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, set_up, mock_hub_stop);
    tcase_add_test(cases, fetches_what_a_model_needs_from_one_commit);
    tcase_add_test(cases, follows_an_old_name_to_a_pull_request);
    tcase_add_test(cases, a_branch_that_moves_between_attempts_leaves_nothing_of_the_old_commit);
    tcase_add_loop_test(cases, recovers_within_the_attempt, 0, COUNT_OF(mishaps));
    tcase_add_test(cases, resumes_after_a_kill);
    tcase_add_test(cases, starts_again_when_what_it_continued_was_spoilt);
    tcase_add_test(cases, leaves_a_download_to_be_resumed);
    tcase_add_test(cases, waits_as_long_as_it_is_told_but_leaves_meanwhile);
    tcase_add_loop_test(cases, says_why_it_fails, 0, COUNT_OF(failures));
    tcase_add_test(cases, says_that_there_is_no_network);
    tcase_add_test(cases, an_index_names_no_file_outside_the_folder);
    tcase_add_test(cases, never_asks_for_a_pickle);
    tcase_add_test(cases, refuses_what_is_no_name_or_revision);
    tcase_add_test(cases, shows_the_token_to_the_hub_alone);
    tcase_add_loop_test(cases, goes_through_a_proxy, 0, 2);
    tcase_add_test(cases, ranks_the_variables_as_the_hubs_own_client_does);
    tcase_add_loop_test(cases, names_the_variable_that_stops_it, 0, COUNT_OF(wrong_variables));
    tcase_add_test(cases, downloads_only_what_the_cache_has_not_got_sound);
    tcase_add_test(cases, offline_gives_the_same_folder);
    tcase_add_test(cases, the_cache_stands_in_for_a_hub_that_is_down);
    tcase_add_test(cases, offline_refuses_a_damaged_or_incomplete_cache);
}
