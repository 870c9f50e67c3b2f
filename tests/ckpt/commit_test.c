#include "ckpt/commit.h"

#include <float.h>
#include <math.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/ckpt/saving.h"
#include "tests/support/test.h"

static void save_and_commit(int attempt, int64_t step, int ranks, int64_t keep)
{
    struct pt_error err;

    save_shares(&small_tensor, attempt, step, ranks, keep);
    assert_ok(ckpt_commit(".", attempt, step, ranks, &err));
}

static void assert_newest_is_sound(int64_t step)
{
    struct pt_error err;

    ck_assert_int_eq(ckpt_newest_step(".", INT64_MAX, &err), step);
    assert_ok(load_elements(&small_tensor, all_of(&small_tensor), step, &err));
}

START_TEST(a_save_is_invisible_until_committed)
{
    struct pt_error err;

    save_shares(&small_tensor, 1, 5, 2, 1);
    ck_assert_int_eq(ckpt_newest_step(".", INT64_MAX, &err), 0);

    assert_ok(ckpt_commit(".", 1, 5, 2, &err));
    assert_ok(ckpt_commit(".", 1, 5, 2, &err));
    assert_newest_is_sound(5);
    assert_listing("checkpoints", "step-5");
    assert_listing("checkpoints/step-5", "manifest.json rank-0.safetensors rank-1.safetensors");
}

static const struct {
    struct span elements[2];
    int64_t second_size;
    const char *message;
} bad_divisions[] = {
    {{{0, 4}, {5, 5}}, 10, "tensor 'w': no rank saved element 4"},
    {{{1, 4}, {5, 5}}, 10, "tensor 'w': no rank saved element 0"},
    {{{0, 5}, {5, 4}}, 10, "tensor 'w': no rank saved element 9"},
    {{{0, 0}, {0, 0}}, 10, "tensor 'w': no rank saved element 0"},
    {{{0, 6}, {5, 5}}, 10, "tensor 'w': element 5 was saved twice"},
    {{{0, 10}, {0, 10}}, 10, "tensor 'w': element 0 was saved twice"},
    {{{0, 5}, {5, 5}}, 11, "tensor 'w': rank 1: has the shape [11], not [10]"},
};

START_TEST(shares_must_cover_a_tensor_once)
{
    struct pt_error err;

    save_and_commit(1, 1, 1, 1);
    for (int rank = 0; rank < 2; rank++) {
        struct sample_tensor tensor = {"w", {1, {rank == 0 ? 10 : bad_divisions[_i].second_size}}};
        struct ckpt_writer *writer = create_writer(1, rank, 1);

        add_elements(writer, &tensor, bad_divisions[_i].elements[rank], 2);
        save_added(writer, 1, 2);
        ckpt_writer_destroy(writer);
    }

    ck_assert_int_eq(ckpt_commit(".", 1, 2, 2, &err), -1);
    assert_contains(err.text, bad_divisions[_i].message);
    assert_newest_is_sound(1);
}

START_TEST(an_incomplete_save_costs_no_older_checkpoint)
{
    struct pt_error err;

    save_and_commit(1, 1, 1, 1);
    save_shares(&small_tensor, 1, 2, 2, 1);

    ck_assert_int_eq(ckpt_commit(".", 1, 2, 3, &err), -1);
    assert_contains(err.text, "rank 2 has not saved its share");

    ck_assert_int_eq(truncate("checkpoints/.attempt-1-step-2/rank-1.safetensors", 9), 0);
    ck_assert_int_eq(ckpt_commit(".", 1, 2, 2, &err), -1);
    assert_contains(err.text, "rank-1.safetensors: is damaged");
    assert_newest_is_sound(1);
}

START_TEST(a_commit_leaves_the_newest_few)
{
    for (int64_t step = 8; step <= 11; step++)
        save_and_commit(1, step, 1, 3);
    assert_listing("checkpoints", "step-10 step-11 step-9");

    save_and_commit(1, 12, 1, 1);
    assert_listing("checkpoints", "step-12");
}

static void commit_save(struct ckpt_save save, int64_t keep)
{
    struct ckpt_writer *writer = create_writer(1, 0, keep);
    struct pt_error err;

    add_elements(writer, &small_tensor, all_of(&small_tensor), save.step);
    assert_ok(ckpt_writer_start(writer, &save, &err));
    ckpt_writer_destroy(writer);
    assert_ok(ckpt_commit(".", 1, save.step, 1, &err));
}

START_TEST(milestones_and_the_best_stay)
{
    static const struct {
        struct ckpt_save save;
        const char *left;
    } history[] = {
        {{.step = 1}, "step-1"},
        {{.step = 2, .best_step = 1, .milestone = true}, "step-1 step-2"},
        {{.step = 3, .best_step = 2}, "step-2 step-3"},
        {{.step = 4, .best_step = 3}, "step-2 step-3 step-4"},
        {{.step = 5, .best_step = 3}, "step-2 step-3 step-5"},
        {{.step = 6, .best_step = 5}, "step-2 step-5 step-6"},
    };

    for (size_t i = 0; i < COUNT_OF(history); i++) {
        commit_save(history[i].save, 1);
        assert_listing("checkpoints", history[i].left);
    }
}

START_TEST(the_best_of_every_recent_checkpoint_stays)
{
    static const int64_t bests[] = {0, 1, 1, 3, 3};
    static const char *const left[] = {
        "step-1",
        "step-1 step-2",
        "step-1 step-2 step-3",
        "step-1 step-3 step-4",
        "step-3 step-4 step-5",
    };

    for (size_t i = 0; i < COUNT_OF(bests); i++) {
        commit_save((struct ckpt_save){.step = (int64_t)i + 1, .best_step = bests[i]}, 2);
        assert_listing("checkpoints", left[i]);
    }
}

START_TEST(an_unreadable_manifest_is_left_alone_and_not_counted)
{
    save_and_commit(1, 1, 1, 2);
    save_and_commit(1, 2, 1, 2);
    test_flip_bit("checkpoints/step-2/manifest.json", 40);

    save_and_commit(2, 3, 1, 2);
    assert_listing("checkpoints", "step-1 step-2 step-3");
}

START_TEST(later_steps_go_and_do_not_count)
{
    save_and_commit(1, 2, 1, 2);
    save_and_commit(1, 9, 1, 2);
    save_and_commit(2, 5, 1, 2);
    assert_listing("checkpoints", "step-2 step-5");

    commit_save((struct ckpt_save){.step = 8, .milestone = true}, 1);
    commit_save((struct ckpt_save){.step = 6}, 1);
    assert_listing("checkpoints", "step-6");
}

/* The folder of the user's file is earlier than the next commit, the same, or later. */
START_TEST(a_step_with_a_users_file_is_set_aside)
{
    static const char *const left[] = {"step-4 step-5.kept", "step-5 step-5.kept",
                                       "step-5.kept step-6"};

    save_and_commit(1, 5, 1, 1);
    test_write_text("checkpoints/step-5/notes.txt", "mine");
    save_and_commit(2, 4 + _i, 1, 1);

    assert_listing("checkpoints", left[_i]);
    assert_listing("checkpoints/step-5.kept", "manifest.json notes.txt rank-0.safetensors");
}

START_TEST(litter_does_not_keep_a_step)
{
    save_and_commit(1, 5, 1, 1);
    test_write_text("checkpoints/step-5/.DS_Store", "a view");
    test_write_text("checkpoints/step-5/.nfs000000000a1b2c3d00000001", "deleted");
    save_and_commit(1, 6, 1, 1);

    assert_listing("checkpoints", "step-6");
}

START_TEST(a_step_that_exists_is_replaced)
{
    struct pt_error err;

    save_and_commit(1, 5, 2, 1);
    save_and_commit(2, 5, 1, 1);
    assert_listing("checkpoints", "step-5");
    assert_listing("checkpoints/step-5", "manifest.json rank-0.safetensors");

    struct ckpt_reader *reader = ckpt_reader_open(".", 5, &err);

    assert_made(reader);
    ck_assert_double_eq(cJSON_GetNumberValue(json_member(ckpt_reader_state(reader), "attempt")), 2);
    ckpt_reader_close(reader);
}

START_TEST(a_dead_attempt_does_no_harm_and_is_swept)
{
    struct pt_error err;

    assert_ok(ckpt_sweep(".", &err));
    save_and_commit(1, 4, 1, 1);
    save_shares(&small_tensor, 1, 5, 3, 1);
    test_write_text("checkpoints/.removed/manifest.json", "");

    save_and_commit(2, 5, 1, 1);
    assert_listing("checkpoints", ".attempt-1-step-5 step-5");

    assert_ok(ckpt_sweep(".", &err));
    assert_listing("checkpoints", "step-5");
    assert_newest_is_sound(5);
}

START_TEST(a_writer_reuses_its_room)
{
    struct ckpt_writer *writer = create_writer(1, 0, 1);
    float *room = add_elements(writer, &small_tensor, all_of(&small_tensor), 1);
    struct pt_error err;

    save_added(writer, 1, 1);
    ck_assert_ptr_eq(add_elements(writer, &small_tensor, all_of(&small_tensor), 2), room);

    /* Destroying waits for the save. */
    assert_ok(ckpt_writer_start(writer, &(struct ckpt_save){.step = 2}, &err));
    ckpt_writer_destroy(writer);
    assert_ok(ckpt_commit(".", 1, 2, 1, &err));
    assert_newest_is_sound(2);
}

START_TEST(a_failed_save_is_reported_and_the_next_can_succeed)
{
    struct ckpt_writer *writer = create_writer(1, 0, 1);
    struct pt_error err;

    test_limit_file_size(1 << 20);
    add_elements(writer, &large_tensor, all_of(&large_tensor), 1);
    assert_ok(ckpt_writer_start(writer, &(struct ckpt_save){.step = 1}, &err));
    ck_assert_int_eq(ckpt_writer_wait(writer, &err), -1);
    assert_contains(err.text, "rank-0.safetensors: File too large");
    assert_listing("checkpoints/.attempt-1-step-1", "");

    add_elements(writer, &small_tensor, all_of(&small_tensor), 2);
    save_added(writer, 1, 2);
    ckpt_writer_destroy(writer);
    assert_ok(ckpt_commit(".", 1, 2, 1, &err));
    assert_newest_is_sound(2);
}

static int poll_to_the_end(struct ckpt_writer *writer, struct pt_error *err)
{
    int result;

    while ((result = ckpt_writer_poll(writer, err)) == 1)
        usleep(1000);
    return result;
}

static const struct {
    int64_t element;
    float value;
    int result;
} spoilers[] = {
    {0, NAN, -1},
    {300001, INFINITY, -1},
    {786446, -INFINITY, -1}, /* the last */
    {5, -FLT_MAX, 0},
};

START_TEST(a_value_that_is_not_finite_is_not_saved)
{
    struct ckpt_writer *writer = create_writer(1, 0, 1);
    float *room = add_elements(writer, &large_tensor, all_of(&large_tensor), 1);
    struct pt_error err;

    room[spoilers[_i].element] = spoilers[_i].value;
    assert_ok(ckpt_writer_start(writer, &(struct ckpt_save){.step = 1}, &err));
    ck_assert_int_eq(poll_to_the_end(writer, &err), spoilers[_i].result);
    if (spoilers[_i].result < 0) {
        ck_assert_int_eq(err.kind, PT_LASTING);
        assert_contains(err.text, "tensor 'classifier:weight' has a value that is not finite");
    }

    ckpt_writer_destroy(writer);
    ck_assert_int_eq(ckpt_commit(".", 1, 1, 1, &err), spoilers[_i].result);
}

START_TEST(a_save_is_not_done_without_its_log)
{
    struct ckpt_writer *writer = create_writer(1, 0, 1);
    struct ckpt_save save = {.step = 1, .log = "log"};
    struct pt_error err;

    assert_ok(ckpt_writer_start(writer, &save, &err));
    ck_assert_int_eq(ckpt_writer_wait(writer, &err), -1);
    assert_contains(err.text, "cannot sync log");

    test_write_text("log", "line\n");
    assert_ok(ckpt_writer_start(writer, &save, &err));
    assert_ok(ckpt_writer_wait(writer, &err));
    ckpt_writer_destroy(writer);
}

static int fill_late(void *room, struct pt_error *err)
{
    if (room == NULL)
        return pt_fail(err, "the copy broke");

    *(float *)room = 1000;
    return 0;
}

START_TEST(a_save_awaits_its_values_and_fails_with_them)
{
    struct ckpt_writer *writer = create_writer(1, 0, 1);
    cJSON *state = cJSON_CreateObject();
    struct ckpt_save save = {.step = 1, .state = state, .await_values = fill_late};
    struct pt_error err;

    assert_ok(ckpt_writer_start(writer, &save, &err));
    ck_assert_int_eq(ckpt_writer_wait(writer, &err), -1);
    assert_contains(err.text, "step 1: the copy broke");
    assert_listing(".", "");

    float *room = add_elements(writer, &small_tensor, all_of(&small_tensor), 1);

    room[0] = NAN;
    save.context = room;
    assert_ok(ckpt_writer_start(writer, &save, &err));
    assert_ok(ckpt_writer_wait(writer, &err));
    ckpt_writer_destroy(writer);
    cJSON_Delete(state);

    assert_ok(ckpt_commit(".", 1, 1, 1, &err));
    assert_ok(load_elements(&small_tensor, all_of(&small_tensor), 1, &err));
}

START_TEST(a_rehearsal_saves_nothing_and_keeps_the_room)
{
    struct ckpt_writer *writer = create_writer(1, 0, 1);
    float *room = add_elements(writer, &large_tensor, all_of(&large_tensor), 1);
    struct pt_error err;

    assert_ok(ckpt_writer_prepare(writer, &err));
    assert_ok(poll_to_the_end(writer, &err));
    assert_listing(".", "");

    ck_assert_ptr_eq(add_elements(writer, &large_tensor, all_of(&large_tensor), 2), room);
    save_added(writer, 1, 2);
    ckpt_writer_destroy(writer);
    assert_ok(ckpt_commit(".", 1, 2, 1, &err));
    assert_ok(load_elements(&large_tensor, all_of(&large_tensor), 2, &err));
}

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_save_is_invisible_until_committed);
    tcase_add_loop_test(cases, shares_must_cover_a_tensor_once, 0, COUNT_OF(bad_divisions));
    tcase_add_test(cases, an_incomplete_save_costs_no_older_checkpoint);
    tcase_add_test(cases, a_commit_leaves_the_newest_few);
    tcase_add_test(cases, milestones_and_the_best_stay);
    tcase_add_test(cases, the_best_of_every_recent_checkpoint_stays);
    tcase_add_test(cases, an_unreadable_manifest_is_left_alone_and_not_counted);
    tcase_add_test(cases, later_steps_go_and_do_not_count);
    tcase_add_loop_test(cases, a_value_that_is_not_finite_is_not_saved, 0, COUNT_OF(spoilers));
    tcase_add_test(cases, a_save_is_not_done_without_its_log);
    tcase_add_test(cases, a_save_awaits_its_values_and_fails_with_them);
    tcase_add_test(cases, a_rehearsal_saves_nothing_and_keeps_the_room);
    tcase_add_loop_test(cases, a_step_with_a_users_file_is_set_aside, 0, 3);
    tcase_add_test(cases, litter_does_not_keep_a_step);
    tcase_add_test(cases, a_step_that_exists_is_replaced);
    tcase_add_test(cases, a_dead_attempt_does_no_harm_and_is_swept);
    tcase_add_test(cases, a_writer_reuses_its_room);
    tcase_add_test(cases, a_failed_save_is_reported_and_the_next_can_succeed);
}
