#include "tests/slurm/training.h"

#include <stdlib.h>

/* Another number of ranks adds in another order. */
#define ROUNDING 1e-3

const struct plant *hold_at_step(int step)
{
    return plant_add((struct plant){.effect = EFFECT_AWAIT_LEAVE}, "train/0 step %d", step);
}

/* No restarts, so that only what is free of charge can be survived. */
static struct arguments tiny_arguments(const char *run, const char *const *options)
{
    const char *const *tiny =
        ARGUMENTS(SHIPPED_RECIPE, "--run", run, "--device", "cpu", "--set", "data=data", "--set",
                  "vocab.size=80", "--set", "train.steps=14", "--set", "train.batch_size=10",
                  "--set", "train.schedule.warmup_steps=1", "--set", "train.model.encoder.width=32",
                  "--set", "train.checkpoint.every_steps=4", "--set", "train.max_restarts=0",
                  "--set", "train.hang_timeout_s=300");

    return join_arguments(tiny, options);
}

static struct program start_submit(const char *program, const char *const *arguments)
{
    return program_start(join_arguments(ARGUMENTS(program, "submit"), arguments).items);
}

static void run_locally(const char *run, const char *stage)
{
    struct arguments all = tiny_arguments(run, ARGUMENTS("--launcher", "local", "--until", stage));

    assert_ends(start_submit(PTFLOW_PROGRAM, all.items), 0, NULL);
}

struct arguments prepare_arguments(const char *const *options)
{
    run_locally(RUN, "tokenize");
    run_locally(RUN, "labels");
    return tiny_arguments(RUN, options);
}

struct program start_on_slurm(const char *const *options)
{
    struct arguments all = join_arguments(ARGUMENTS("--launcher", "slurm"), options);

    return start_submit(FAULTY_PROGRAM, prepare_arguments(all.items).items);
}

void assert_like_local_run(void)
{
    run_locally(UNBROKEN "/run", "train");
    assert_same_steps(UNBROKEN, BROKEN, TRIAL_STEPS, ROUNDING);
}

static const cJSON *fresh_status(void)
{
    static cJSON *status;

    cJSON_Delete(status);
    status = read_status(BROKEN);
    return status;
}

static const cJSON *train_member(const char *key)
{
    return json_member(json_member(json_member(fresh_status(), "stages"), "train"), key);
}

static const char *text_of(const cJSON *item)
{
    return cJSON_IsString(item) ? item->valuestring : "";
}

const char *run_state(void)
{
    return text_of(json_member(fresh_status(), "state"));
}

static int count_live_ranks(void)
{
    int count = 0;
    const cJSON *ranks = train_member("ranks");
    const cJSON *rank;

    cJSON_ArrayForEach(rank, ranks)
        count += *text_of(json_member(rank, "host")) != '\0';
    return count;
}

void await_ranks_at(const struct plant *plant, int ranks, struct program *submit)
{
    await(plant->landings > 0, submit);
    await(count_live_ranks() == ranks, submit);
}

const char *host_of_rank(int rank)
{
    return text_of(json_member(cJSON_GetArrayItem(train_member("ranks"), rank), "host"));
}

const char *queue_reason(void)
{
    return cJSON_IsTrue(train_member("queued")) ? text_of(train_member("queue_reason")) : "";
}
