/* Which GPU each rank gets. That takes several, so this always runs on the host module. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/text.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"

/* The host module's GPU N has a UUID that begins with this and N. */
#define UUID_START " is GPU-a"

static struct pt_error err;

/* Two trainings that do not depend on each other. */
static void write_recipe(int ranks, int steps)
{
    struct buffer recipe = {0};

    buffer_print(&recipe, "{'version': 1, 'name': 'pair', 'stages': {"
                          "'vocab': {'type': 'train_tokenizer', 'data': 'data', 'size': 80},"
                          "'tokens': {'type': 'tokenize', 'data': 'data', 'tokenizer': '@vocab'},"
                          "'labels': {'type': 'shard_labels', 'data': 'data'}");
    for (int seed = 1; seed <= 2; seed++)
        buffer_print(&recipe,
                     ", 'train%d': {'type': 'train', 'seed': %d, 'ranks': %d, 'steps': %d,"
                     "'inputs': {'tokens': '@tokens', 'labels': '@labels'}, 'batch_size': 4,"
                     "'model': {'type': 'xc', 'encoder': {'layers': 1, 'width': 16, 'heads': 1}},"
                     "'optimizer': {'encoder': {'type': 'adamw', 'lr': 0.001},"
                     "'classifier': {'type': 'sgd', 'lr': 0.001}}, 'max_restarts': 0}",
                     seed, seed, ranks, steps);
    buffer_print(&recipe, "}}");
    assert_ok(buffer_check(&recipe, &err));

    write_quoted_json("pair.json", recipe.data);
    buffer_free(&recipe);
}

static struct program start(const char *visible, const char *const *arguments)
{
    const char *const *command =
        ARGUMENTS(PTFLOW_PROGRAM, "submit", "pair.json", "--run", in_run("a", ""));

    setenv("PTFLOW_CUDA_MODULE", HOST_MODULE, 1);
    setenv("PTFLOW_HOST_GPUS", "4", 1);
    setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    return program_start(join_arguments(command, arguments).items);
}

static void finish(struct program submit, int status, const char *part)
{
    program_wait(&submit);
    assert_exit(submit, status);
    assert_contains(submit.log, part);
    program_free(&submit);
}

/* Among all that the machine has; -1 if the rank has logged none. */
static int gpu_of(const char *stage, int rank)
{
    char path[PATH_MAX];

    assert_ok(path_format(path, &err, "logs/%s/attempt-1/rank-%d.log", stage, rank));
    if (!path_exists(in_run("a", path)))
        return -1;

    char *log = test_read_file(in_run("a", path), NULL);
    const char *uuid = strstr(log, UUID_START);
    int gpu = uuid != NULL ? uuid[strlen(UUID_START)] - '0' : -1;

    free(log);
    return gpu;
}

static int count_most_live_trainings(void)
{
    char *events = test_read_file(in_run("a", "events.jsonl"), NULL);
    char *rest = events;
    int live = 0;
    int most = 0;

    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        if (strstr(line, "\"stage\":\"train") == NULL)
            continue;

        live += text_starts_with(line, "{\"type\":\"launched\"");
        live -= text_starts_with(line, "{\"type\":\"exited\"");
        most = live > most ? live : most;
    }

    free(events);
    return most;
}

static const struct {
    const char *visible;
    int gpus[2];
} choices[] = {
    {"1,3", {1, 3}},
    {"3,0,2", {3, 0}},
};

START_TEST(ranks_take_the_visible_gpus_in_their_order)
{
    write_recipe(2, 1);
    finish(start(choices[_i].visible, ARGUMENTS("--until", "train1")), 0, "device: cuda");

    ck_assert_int_eq(gpu_of("train1", 0), choices[_i].gpus[0]);
    ck_assert_int_eq(gpu_of("train1", 1), choices[_i].gpus[1]);
}
END_TEST

START_TEST(with_none_visible_only_the_cpu_is_used)
{
    write_recipe(1, 1);
    finish(start("", ARGUMENTS("--device", "cuda")), 2, "$CUDA_VISIBLE_DEVICES");
    ck_assert(!path_exists("a"));

    finish(start("", ARGUMENTS("--until", "train1")), 0,
           "device: cpu, as there is no GPU with $CUDA_VISIBLE_DEVICES ''");
    assert_logged("a", "train1", "on the CPU");
}
END_TEST

START_TEST(more_ranks_than_visible_gpus_start_nothing)
{
    write_recipe(3, 1);
    finish(start("2,1", NULL), 2, "3 ranks need a GPU each, and this machine shows 2");

    write_recipe(1, 1);
    finish(start("2", ARGUMENTS("--ranks", "2")), 2, "2 ranks need a GPU each");

    /* CUDA takes such a list for a mistake, not for two GPUs. */
    finish(start("2,2", ARGUMENTS("--ranks", "2", "--device", "cuda")), 2, "$CUDA_VISIBLE_DEVICES");
    ck_assert(!path_exists("a"));
}
END_TEST

/* Neither ends by itself, so both are live once both have a GPU. */
START_TEST(stages_side_by_side_have_a_gpu_each)
{
    write_recipe(1, 1000000);

    struct program submit = start("3,1", NULL);

    while (!program_has_ended(&submit) && (gpu_of("train1", 0) < 0 || gpu_of("train2", 0) < 0))
        usleep(20000);

    program_kill(&submit, SIGTERM);
    finish(submit, 75, "device: cuda, 2 GPUs");
    ck_assert_int_eq(count_most_live_trainings(), 2);
    ck_assert_int_eq(gpu_of("train1", 0), 3);
    ck_assert_int_eq(gpu_of("train2", 0), 1);
}
END_TEST

START_TEST(stages_take_turns_on_a_single_gpu)
{
    write_recipe(1, 2);
    finish(start("2", NULL), 0, "device: cuda, 1 GPU");
    ck_assert_int_eq(gpu_of("train1", 0), 2);
    ck_assert_int_eq(gpu_of("train2", 0), 2);
    ck_assert_int_eq(count_most_live_trainings(), 1);
}
END_TEST

void test_add_cases(TCase *cases)
{
    if (!path_exists(HOST_MODULE))
        test_skip_suite("it needs the host module, which is built where CUDA's headers are");

    tcase_add_checked_fixture(cases, write_tiny_data, NULL);
    tcase_add_loop_test(cases, ranks_take_the_visible_gpus_in_their_order, 0, COUNT_OF(choices));
    tcase_add_test(cases, with_none_visible_only_the_cpu_is_used);
    tcase_add_test(cases, more_ranks_than_visible_gpus_start_nothing);
    tcase_add_test(cases, stages_take_turns_on_a_single_gpu);

    if (machine_cores() > 1)
        tcase_add_test(cases, stages_side_by_side_have_a_gpu_each);
    else
        puts("skipped: stages side by side: they need a core each");
}
