/* ptflow's real commands, launcher and ranks, around stages that do as their options say.
 *
 * Each rank first writes <output>/rank-<R>.txt, which says what it was given. The rank named by
 * "culprit" then performs "trouble" in its first "times" attempts. The stages wait for files, not
 * for time, so that tests of them hold on a loaded machine. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output.h"
#include "base/text.h"
#include "ckpt/writer.h"
#include "orchestrator/cli/cli.h"
#include "pipeline/stage.h"
#include "worker/peers.h"

#define GPUS_LEFT "gpus-left"

struct fake_config {
    const char *after;
    const char *label;
    const char *trouble;
    int64_t culprit;
    int64_t times;
    const char *touch;
    const char *await;
    bool save;
    int64_t redo;
    bool deaf;
    bool communicate;
    int64_t multiple;
};

#define FIELD(f) OPTION_FIELD(struct fake_config, f)
#define UNKEYED .omit_from_cache_key = true
static const struct option fake_options[] = {
    {FIELD(after), .type = OPTION_INPUT, .stage_only = true, .help = "A stage to follow."},
    {FIELD(label), .type = OPTION_STRING, .help = "Changes the key, and nothing else."},
    {FIELD(trouble), UNKEYED, .type = OPTION_STRING, .preset = "\"\"", .help = "What goes wrong."},
    {FIELD(culprit), UNKEYED, .type = OPTION_INTEGER, .help = "The rank where it does."},
    {FIELD(times), UNKEYED, .type = OPTION_INTEGER, .preset = "1", .help = "In how many attempts."},
    {FIELD(touch), UNKEYED, .type = OPTION_STRING, .help = "A file to create once under way."},
    {FIELD(await), UNKEYED, .type = OPTION_STRING, .help = "A file to count steps until."},
    {FIELD(save), .type = OPTION_BOOLEAN, .help = "Save the attempt's number as a step."},
    {FIELD(redo), .type = OPTION_INTEGER, .help = "Steps that each restart says it discards."},
    {FIELD(deaf), UNKEYED, .type = OPTION_BOOLEAN, .help = "Never leave on request."},
    {FIELD(communicate), .type = OPTION_BOOLEAN, .help = "Use MPI and PMIx."},
    {FIELD(multiple), UNKEYED, .type = OPTION_INTEGER, .preset = "1", .help = "Of its ranks."},
    {0},
};

static void nap(void)
{
    const struct timespec pause = {.tv_nsec = 10000000};

    nanosleep(&pause, NULL);
}

static int write_text(const struct stage_job *job, const char *name, const char *text,
                      struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/%s", job->output, name) < 0)
        return -1;
    return output_save(path, text, strlen(text), err);
}

static int write_job(const struct stage_job *job, struct pt_error *err)
{
    char name[32];
    char text[128];

    snprintf(name, sizeof name, "rank-%d.txt", job->rank);
    snprintf(text, sizeof text, "attempt %d, ranks %d, threads %d, gpu %d", job->attempt,
             job->ranks, job->threads, job->gpu);
    return write_text(job, name, text, err);
}

static int save(const struct stage_job *job, struct pt_error *err)
{
    struct ckpt_writer_settings settings = {job->output, job->attempt, job->rank, 10,
                                            job->reporter};
    struct ckpt_writer *writer = ckpt_writer_create(&settings, err);
    struct shape shape = {1, {job->ranks}};
    cJSON *state = cJSON_CreateObject();
    float *value = NULL;
    int result = -1;

    if (writer != NULL)
        value = ckpt_writer_add(writer, "ranks", &shape, (struct span){job->rank, 1}, err);
    if (value != NULL) {
        *value = (float)job->rank;
        if (ckpt_writer_start(writer, &(struct ckpt_save){.step = job->attempt, .state = state},
                              err) == 0)
            result = ckpt_writer_wait(writer, err);
    }

    cJSON_Delete(state);
    ckpt_writer_destroy(writer);
    return result;
}

static int communicate(const struct stage_job *job, struct pt_error *err)
{
    int secret = job->rank == 0 ? 42 : 0;
    int sum = job->rank + 1;
    int size = 0;
    char text[64];

    if (peers_broadcast("secret", &secret, sizeof secret, err) < 0)
        return -1;

    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    snprintf(text, sizeof text, "world %d, sum %d, secret %d", size, sum, secret);
    return job->rank == job->ranks - 1 ? write_text(job, "sum.txt", text, err) : 0;
}

static _Noreturn void stall(void)
{
    for (;;)
        nap();
}

static void await_file(const char *path)
{
    while (!path_exists(path))
        nap();
}

static int lose_gpu(const struct stage_job *job, struct pt_error *err)
{
    char left[16];

    snprintf(left, sizeof left, "%d", job->ranks - 1);
    if (output_save(GPUS_LEFT, left, strlen(left), err) < 0)
        return -1;
    return pt_fail(err, "a GPU has fallen off the bus");
}

/* Leaves a process that no parent's death ends, as one stuck in a write would be. */
static int straggle(struct pt_error *err)
{
    if (fork() != 0)
        return output_save("straggling", "", 0, err);

    alarm(60);
    await_file("go");
    _exit(0);
}

static int make_trouble(const struct stage_job *job, const char *trouble, struct pt_error *err)
{
    if (strcmp(trouble, "lose_gpu") == 0)
        return lose_gpu(job, err);
    if (strcmp(trouble, "straggle") == 0)
        return straggle(err);
    if (strcmp(trouble, "fill") == 0)
        return pt_give_up(err, "big.bin: No space left on device");
    if (strcmp(trouble, "fail") == 0)
        return pt_fail(err, "the disk is on fire");
    if (strcmp(trouble, "reject") == 0)
        return pt_reject(err, "data.txt:7: \033[31mno label; add one");
    if (strcmp(trouble, "vanish") == 0)
        _exit(0);
    if (strcmp(trouble, "spin") == 0)
        stall();

    for (int i = 0; strcmp(trouble, "leak") == 0 && i < 100; i++)
        cJSON_CreateObject();
    if (strcmp(trouble, "desert") == 0)
        await_file("noticed");
    if (strcmp(trouble, "die") == 0 || strcmp(trouble, "desert") == 0)
        raise(SIGKILL);
    if (strcmp(trouble, "freeze") == 0)
        raise(SIGSTOP);
    return 0;
}

/* The others wait for the culprit, as they would in a collective. */
static int meet_trouble(const struct stage_job *job, const struct fake_config *config,
                        struct pt_error *err)
{
    printf("rank %d is about to %s\n", (int)config->culprit, config->trouble);

    /* The worst order: a peer fails over the culprit's death before the launcher has seen it. */
    if (job->rank != config->culprit && strcmp(config->trouble, "desert") == 0)
        return output_save("noticed", "", 0, err) < 0 ? -1 : pt_fail(err, "a peer is gone");

    if (job->rank != config->culprit)
        reporter_collective_entered(job->reporter, false);
    else if (strcmp(config->trouble, "leave") != 0)
        return make_trouble(job, config->trouble, err);
    else
        kill(getpid(), SIGTERM);

    while (!reporter_asked_to_leave(job->reporter))
        nap();
    return 0;
}

static enum stage_outcome count_steps(const struct stage_job *job, const struct fake_config *config)
{
    reporter_phase(job->reporter, "counting");
    for (int64_t step = 1;; step++) {
        if (!config->deaf && reporter_asked_to_leave(job->reporter))
            return STAGE_LEFT;
        if (config->await == NULL || path_exists(config->await))
            return STAGE_DONE;

        reporter_progress(job->reporter, step, 1000, "steps");
        reporter_loss(job->reporter, 1 / (double)step);
        nap();
    }
}

static int run_fake(const struct stage_job *job, struct pt_error *err)
{
    struct fake_config config;

    options_fill(fake_options, job->options, &config);
    reporter_warn(job->reporter, "this stage is a fake");
    if (config.redo > 0 && job->rank == 0)
        reporter_resumed(job->reporter, 0, job->attempt > 1 ? config.redo : 0);

    if (write_job(job, err) < 0 || (config.save && save(job, err) < 0) ||
        (config.communicate && communicate(job, err) < 0))
        return -1;
    if (config.touch != NULL && job->rank == 0 && output_save(config.touch, "", 0, err) < 0)
        return -1;
    if (config.trouble[0] != '\0' && job->attempt <= config.times &&
        meet_trouble(job, &config, err) < 0)
        return -1;

    enum stage_outcome outcome = count_steps(job, &config);

    if (config.communicate)
        MPI_Finalize();
    if (outcome == STAGE_DONE && job->rank == 0 &&
        write_text(job, "metrics.json", "{\"samples\": 7, \"P@1\": 85.5}", err) < 0)
        return -1;
    return (int)outcome;
}

static const struct stage_type loose_stage = {
    .variant = {"loose", "A fake on loose ranks.", fake_options},
    .ranks = STAGE_LOOSE_RANKS,
    .run = run_fake,
};

static int64_t rank_multiple(const cJSON *options)
{
    struct fake_config config;

    options_fill(fake_options, options, &config);
    return config.multiple;
}

static const struct stage_type gang_stage = {
    .variant = {"gang", "A fake on device ranks.", fake_options},
    .ranks = STAGE_DEVICE_RANKS,
    .rank_multiple = rank_multiple,
    .run = run_fake,
};

/* Like CUDA, it counts once in a process. */
static int count_fake_gpus(struct pt_error *err)
{
    static int64_t count = -1;
    const char *text = getenv("FAKE_GPUS");
    struct buffer left = {0};

    if (file_read(GPUS_LEFT, 16, &left, err) == 0)
        text = buffer_text(&left);
    if (count < 0 && (text == NULL || !text_to_integer(text, 1, 8, &count)))
        count = 0;

    buffer_free(&left);
    return count > 0 ? (int)count : pt_reject(err, "no GPU: $FAKE_GPUS is not set");
}

int main(int argc, char **argv)
{
    static const struct option_variant *const types[] = {&loose_stage.variant, &gang_stage.variant,
                                                         NULL};
    const struct product product = {.stage_types = types, .count_gpus = count_fake_gpus};

    return cli_main(argc, argv, &product);
}
