/* Stored files that have changed are named, and never trained on. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/faults/trial.h"

enum {
    TAR_BLOCK = 512,
    TAR_SIZE_OFFSET = 124,
    TAR_MAGIC_OFFSET = 257,
};

/* Twice mends it. */
static void flip_bit(const char *checkpoint_file)
{
    char path[PATH_MAX];
    struct pt_error err;
    struct stat status;

    assert_ok(
        path_format(path, &err, "%s/%s", in_run(BROKEN, "train/checkpoints"), checkpoint_file));
    ck_assert_int_eq(stat(path, &status), 0);
    test_flip_bit(path, status.st_size * 3 / 4);
}

static const char *const newest_files[] = {
    "step-7/rank-0.safetensors",
    "step-7/rank-1.safetensors",
    "step-7/manifest.json",
};

START_TEST(a_flipped_bit_is_named_and_the_checkpoint_before_is_used)
{
    run_unbroken(NULL);
    stop_at_step(7, NULL);
    flip_bit(newest_files[_i]);

    assert_ends(trial_start(BROKEN, ARGUMENTS("--set", "train.max_restarts=0")), 0,
                ARGUMENTS(newest_files[_i], "step 4"));
    assert_resumed_from(4);
    assert_unharmed(TRIAL_STEPS);
}
END_TEST

START_TEST(without_a_sound_checkpoint_nothing_is_deleted)
{
    static const char *const files[] = {"step-4/rank-0.safetensors", "step-7/rank-1.safetensors"};

    run_unbroken(NULL);
    stop_at_step(7, NULL);
    flip_bit(files[0]);
    flip_bit(files[1]);

    assert_ends(trial_start(BROKEN, NULL), 2, ARGUMENTS(files[0], files[1], "sound"));
    assert_listing(in_run(BROKEN, "train/checkpoints"), "step-4 step-7");

    /* The checkpoints and the metrics are all still there for whoever can mend them. */
    flip_bit(files[0]);
    flip_bit(files[1]);
    assert_checkpoint_sound(4);
    assert_ran(trial_submit(BROKEN, NULL), BROKEN, "train evaluate");
    assert_resumed_from(7);
    assert_unharmed(TRIAL_STEPS);
}
END_TEST

/* What is left is a tar that other readers take for a whole one. Returns its size. */
static long cut_after_first_member(const char *path)
{
    char *tar = test_read_file(path, NULL);
    long member_bytes = strtol(tar + TAR_SIZE_OFFSET, NULL, 8);
    long end = TAR_BLOCK * (1 + (member_bytes + TAR_BLOCK - 1) / TAR_BLOCK);

    ck_assert_mem_eq(tar + end + TAR_MAGIC_OFFSET, "ustar", 5);
    ck_assert_int_eq(truncate(path, end), 0);
    free(tar);
    return end;
}

START_TEST(a_shard_cut_between_members_is_named_and_not_trained_on)
{
    const char *const *one_shard = ARGUMENTS("--set", "tokenize.shard_rows=100");
    const char *const *preparing = ARGUMENTS("--until", "tokenize");
    const char *const *mending = ARGUMENTS("--force", "tokenize");
    char offset[32];

    assert_ends(trial_start(BROKEN, join_arguments(one_shard, preparing).items), 0, NULL);
    snprintf(offset, sizeof offset, "offset %ld",
             cut_after_first_member(in_run(BROKEN, "tokenize/trn-000000.tar")));

    const struct plant *step = plant_add((struct plant){.effect = EFFECT_KILL}, "train/? step *");

    assert_ends(trial_start(BROKEN, one_shard), 2, ARGUMENTS("trn-000000.tar", offset));
    ck_assert_int_eq(step->landings, 0);
    plants_clear();

    run_unbroken(one_shard);
    assert_ends(trial_start(BROKEN, join_arguments(one_shard, mending).items), 0, NULL);
    assert_unharmed(TRIAL_STEPS);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, trial_set_up, NULL);
    tcase_add_loop_test(cases, a_flipped_bit_is_named_and_the_checkpoint_before_is_used, 0,
                        COUNT_OF(newest_files));
    tcase_add_test(cases, without_a_sound_checkpoint_nothing_is_deleted);
    tcase_add_test(cases, a_shard_cut_between_members_is_named_and_not_trained_on);
}
