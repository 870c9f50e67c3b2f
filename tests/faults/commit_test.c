/* Each call of a save and its commit fails in turn, or is the last that its process makes. This
 * works on ckpt/ directly, since there are dozens of them; disk_test.c takes some through a run. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/commit.h"
#include "tests/ckpt/saving.h"
#include "tests/faults/trial.h"

enum {
    RANKS = 2,
    KEEP = 2,
    FIRST_STEP = 100, /* so that names sort as their numbers do */
    FEWEST_POINTS = 25,
};

static struct pt_error err;

static const struct sample_tensor tensor = {"classifier:weight", {2, {7, 3}}};

static int save_share(int attempt, int rank, int64_t step)
{
    struct ckpt_writer *writer = create_writer(attempt, rank, KEEP);
    cJSON *state = cJSON_CreateObject();
    struct ckpt_save save = {.step = step, .state = state, .log = "log"};

    add_elements(writer, &tensor, span_share(all_of(&tensor).count, RANKS, rank), step);

    int result = ckpt_writer_start(writer, &save, &err) < 0 ? -1 : ckpt_writer_wait(writer, &err);

    cJSON_Delete(state);
    ckpt_writer_destroy(writer);
    return result;
}

static int save_and_commit(int attempt, int64_t step)
{
    for (int rank = 0; rank < RANKS; rank++)
        if (save_share(attempt, rank, step) < 0)
            return -1;
    return ckpt_commit(".", attempt, step, RANKS, &err);
}

/* The message may name the file that was meant, and the point its temporary name beside it. */
static void assert_names_point(const struct plant *plant)
{
    char here[PATH_MAX];
    char place[PATH_MAX];
    const char *path = strrchr(plant->point, ' ') + 1;

    ck_assert_ptr_nonnull(getcwd(here, sizeof here));
    path += path[0] == '/' ? strlen(here) : strlen(".");
    assert_ok(path_format(place, &err, "%s", path + (path[0] == '/')));

    char *temporary = strstr(place, ".partial-");

    if (temporary != NULL)
        *temporary = '\0';
    assert_contains(err.text, place);
}

static void fail_at(const struct plant *plant, int64_t step)
{
    int result = save_and_commit(2, step);

    ck_assert_msg((result < 0) == (plant->landings > 0), "'%s' went unnoticed", plant->point);
    if (result == 0)
        return;

    ck_assert_int_eq(err.kind, plant->error == ENOSPC ? PT_LASTING : PT_FAULT);
    assert_contains(err.text, strerror(plant->error));
    assert_names_point(plant);
}

static void die_at(const struct plant *plant, int64_t step)
{
    pid_t child = check_fork();
    int status;

    if (child == 0)
        _exit(save_and_commit(2, step) < 0);

    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, plant->landings > 0 ? SIGKILL : 0);
}

static void assert_all_in_view_are_whole(void)
{
    for (int64_t step = INT64_MAX; (step = ckpt_newest_step(".", step, &err)) != 0; step--) {
        assert_ok(step);
        assert_ok(load_elements(&tensor, all_of(&tensor), step, &err));
    }
}

static void assert_next_attempt_commits(int step)
{
    char names[64];

    assert_ok(ckpt_sweep(".", &err));
    assert_ok(save_and_commit(3, step));
    assert_ok(load_elements(&tensor, all_of(&tensor), step, &err));

    snprintf(names, sizeof names, "step-%d step-%d", step - 1, step);
    assert_listing("checkpoints", names);
}

static const struct {
    enum effect effect;
    int error;
    int advance; /* 1 prunes the oldest; 0 replaces the newest, as after a fall-back */
} faults[] = {
    {EFFECT_FAIL, EIO, 1}, {EFFECT_FAIL, ENOSPC, 1}, {EFFECT_KILL, 0, 1},
    {EFFECT_FAIL, EIO, 0}, {EFFECT_KILL, 0, 0},
};

START_TEST(no_point_costs_the_last_checkpoint)
{
    struct plant fault = {.effect = faults[_i].effect, .error = faults[_i].error};
    int newest = FIRST_STEP + 1;

    assert_ok(plants_create(&err));
    test_write_text("log", "");
    assert_ok(save_and_commit(1, newest - 1));
    assert_ok(save_and_commit(1, newest));

    for (bool landed = true; landed; fault.passes++) {
        const struct plant *plant = plant_add(fault, "*");

        (fault.effect == EFFECT_KILL ? die_at : fail_at)(plant, newest + faults[_i].advance);
        landed = plant->landings > 0;
        plants_clear();

        ck_assert_int_eq(ckpt_newest_step(".", newest, &err), newest);
        assert_all_in_view_are_whole();
        assert_next_attempt_commits(++newest);
    }
    ck_assert_int_gt(fault.passes, FEWEST_POINTS);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, no_point_costs_the_last_checkpoint, 0, COUNT_OF(faults));
}
