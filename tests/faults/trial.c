#include "tests/faults/trial.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "ckpt/reader.h"
#include "tests/support/boards.h"

static struct pt_error err;

void trial_set_up(void)
{
    /* What outlives its parent becomes our child, so that none can escape the count. */
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);

    write_tiny_data();
    assert_ok(plants_create(&err));
    submit_with(PTFLOW_BINARY_DIR "/tests/faults/faulty_ptflow");
}

struct program trial_start(const char *folder, const char *const *options)
{
    const char *const *trial = ARGUMENTS(
        "--ranks", "2", "--set", "train.steps=14", "--set", "train.checkpoint.every_steps=4",
        "--set", "train.max_restarts=3", "--set", "tokenize.shard_rows=4", "--set",
        "labels.shard_rows=4", "--set", "evaluate.batch_size=4");

    return start_tiny(folder, join_arguments(trial, options).items);
}

struct program trial_submit(const char *folder, const char *const *options)
{
    struct program submit = trial_start(folder, options);

    program_wait(&submit);
    return submit;
}

void run_unbroken(const char *const *options)
{
    assert_ran(trial_submit(UNBROKEN, options), UNBROKEN, ALL_STAGES);
}

void stop_at_step(int step, const char *const *options)
{
    const struct plant *hold =
        plant_add((struct plant){.effect = EFFECT_AWAIT_LEAVE}, "train/0 step %d", step);
    struct program submit = trial_start(BROKEN, options);

    await_landing(hold, &submit);
    program_kill(&submit, SIGTERM);
    assert_ends(submit, 75, NULL);
    ck_assert_int_eq(newest_checkpoint(), step);
}

void await_landing(const struct plant *plant, const struct program *submit)
{
    while (plant->landings == 0 && !program_has_ended(submit))
        usleep(2000);
    assert_landed(plant);
}

void await_checkpoint(int step, const struct program *submit)
{
    while (newest_checkpoint() < step && !program_has_ended(submit))
        usleep(2000);
    ck_assert_int_eq(newest_checkpoint(), step);
}

int64_t newest_checkpoint(void)
{
    int64_t step = ckpt_newest_step(in_run(BROKEN, "train"), INT64_MAX, &err);

    assert_ok(step);
    return step;
}

void assert_checkpoint_sound(int step)
{
    char path[PATH_MAX];

    assert_ok(path_format(path, &err, "train/checkpoints/step-%d", step));
    assert_ends(program_start(ARGUMENTS(PTFLOW_PROGRAM, "inspect", in_run(BROKEN, path))), 0, NULL);
}

void assert_resumed_from(int step)
{
    char line[64];

    snprintf(line, sizeof line, "from step %d of", step);
    assert_logged(BROKEN, "train", line);
}

static int refuse_leftover(const char *path, const struct stat *status, int type, struct FTW *place)
{
    static const char *const prefixes[] = {".partial-", ".attempt-", ".removed", ".beats"};

    (void)status;
    (void)type;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        ck_assert_msg(!text_starts_with(path + place->base, prefixes[i]), "%s is left", path);
    return 0;
}

/* A process that stays makes the test run out of time. */
static void assert_nothing_left(void)
{
    while (wait(NULL) > 0)
        continue;

    ck_assert_int_eq(errno, ECHILD);
    ck_assert_int_eq(nftw(BROKEN, refuse_leftover, 16, FTW_PHYS), 0);
}

void assert_unharmed(int steps)
{
    assert_same_steps(UNBROKEN, BROKEN, steps, 0);
    assert_same_files(UNBROKEN, BROKEN, "train/model");
    assert_same_files(UNBROKEN, BROKEN, "evaluate");
    assert_board_agrees(in_run(BROKEN, "train"));
    assert_nothing_left();
}
