#include "ckpt/reader.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/commit.h"
#include "ckpt/manifest.h"
#include "tests/ckpt/saving.h"
#include "tests/support/test.h"

#define MANIFEST "checkpoints/step-7/manifest.json"
#define VALUES "checkpoints/step-7/rank-0.safetensors"

static void commit_step_7(const struct sample_tensor *tensor, int ranks)
{
    struct pt_error err;

    save_shares(tensor, 1, 7, ranks, 1);
    assert_ok(ckpt_commit(".", 1, 7, ranks, &err));
}

static void assert_refused(const struct sample_tensor *tensor, enum pt_error_kind kind,
                           const char *message)
{
    struct pt_error err;

    ck_assert_int_eq(load_elements(tensor, all_of(tensor), 7, &err), -1);
    ck_assert_int_eq(err.kind, kind);
    assert_contains(err.text, message);
}

static void assert_damaged(const struct sample_tensor *tensor, const char *message)
{
    assert_refused(tensor, PT_BAD_INPUT, message);
}

static off_t size_of(const char *path)
{
    size_t size;

    free(test_read_file(path, &size));
    return (off_t)size;
}

START_TEST(any_number_of_ranks_loads_from_any_other)
{
    const struct sample_tensor *tensor = _i < 3 ? &small_tensor : &large_tensor;
    struct pt_error err;

    commit_step_7(tensor, 1 + _i % 3);
    for (int ranks = 1; ranks <= 4; ranks++) {
        for (int rank = 0; rank < ranks; rank++)
            assert_ok(
                load_elements(tensor, span_share(all_of(tensor).count, ranks, rank), 7, &err));
    }
}

START_TEST(a_rank_may_hold_scattered_runs_or_nothing)
{
    static const struct sample_tensor tensor = {"w", {2, {5, 2}}};
    static const struct sample_tensor hollow = {"hollow", {2, {0, 2}}};
    struct ckpt_writer *writers[3];
    struct pt_error err;

    for (int rank = 0; rank < 3; rank++)
        writers[rank] = create_writer(1, rank, 1);

    add_elements(writers[1], &tensor, (struct span){7, 3}, 7);
    add_elements(writers[1], &small_tensor, all_of(&small_tensor), 7);
    add_elements(writers[1], &tensor, (struct span){0, 3}, 7);
    add_elements(writers[2], &tensor, (struct span){3, 4}, 7);
    add_elements(writers[2], &tensor, (struct span){1, 0}, 7);
    add_elements(writers[2], &hollow, all_of(&hollow), 7);

    for (int rank = 0; rank < 3; rank++) {
        save_added(writers[rank], 1, 7);
        ckpt_writer_destroy(writers[rank]);
    }

    assert_ok(ckpt_commit(".", 1, 7, 3, &err));
    assert_ok(load_elements(&tensor, (struct span){2, 6}, 7, &err));
    assert_ok(load_elements(&small_tensor, all_of(&small_tensor), 7, &err));
    assert_ok(load_elements(&hollow, all_of(&hollow), 7, &err));
}

START_TEST(a_part_needs_only_its_own_chunks)
{
    struct span across_two = {CHUNK_ELEMENTS - 1, 2};
    struct pt_error err;

    commit_step_7(&large_tensor, 1);
    test_flip_bit(VALUES, -1);

    assert_ok(load_elements(&large_tensor, across_two, 7, &err));
    assert_damaged(&large_tensor, "tensor 'classifier:weight': ./" VALUES ": is damaged");
}

START_TEST(a_flipped_bit_in_any_byte_is_noticed)
{
    const char *path = _i == 0 ? VALUES : MANIFEST;
    struct pt_error err;

    commit_step_7(&small_tensor, 1);
    for (off_t offset = size_of(path) - 1; offset >= 0; offset--) {
        test_flip_bit(path, offset);
        assert_damaged(&small_tensor, path);
        test_flip_bit(path, offset);
    }
    assert_ok(load_elements(&small_tensor, all_of(&small_tensor), 7, &err));
}

START_TEST(a_cut_or_missing_file_is_named)
{
    commit_step_7(&small_tensor, 2);

    ck_assert_int_eq(truncate(VALUES, size_of(VALUES) - 1), 0);
    assert_damaged(&small_tensor, VALUES ": is damaged: it ends at offset");

    ck_assert_int_eq(unlink(VALUES), 0);
    assert_damaged(&small_tensor, VALUES ": No such file");

    ck_assert_int_eq(truncate(MANIFEST, 0), 0);
    assert_damaged(&small_tensor, MANIFEST ": is damaged");
}

START_TEST(a_newer_version_is_refused_by_name)
{
    cJSON *newer = json_create_document(MANIFEST_FORMAT, 3);
    struct pt_error err;

    commit_step_7(&small_tensor, 1);
    assert_ok(checksum_save_json(MANIFEST, newer, &err));
    cJSON_Delete(newer);
    assert_refused(&small_tensor, PT_TOO_NEW, MANIFEST ": is version 3 of 'ptflow-checkpoint'");
}

START_TEST(a_changed_version_is_damage)
{
    commit_step_7(&small_tensor, 1);

    char *text = test_read_file(MANIFEST, NULL);

    strstr(text, "\"version\": 2")[strlen("\"version\": ")] = '3';
    test_write_text(MANIFEST, text);
    free(text);
    assert_damaged(&small_tensor, MANIFEST ": is damaged");
}

START_TEST(one_reader_takes_pieces_that_split_chunks)
{
    struct pt_error err;

    commit_step_7(&large_tensor, 2);

    struct ckpt_reader *reader = ckpt_reader_open(".", 7, &err);

    assert_made(reader);
    for (int64_t first = 0; first < all_of(&large_tensor).count; first += CHUNK_ELEMENTS / 3) {
        float value;

        assert_ok(read_into(reader, &large_tensor, (struct span){first, 1}, &value, &err));
        ck_assert_float_eq(value, (float)(first + 7000));
    }
    ckpt_reader_close(reader);
}

/* More transfers than are in flight at once, in each of two files. */
START_TEST(a_tensor_of_many_transfers_loads_from_any_element_and_shows_damage)
{
    const struct sample_tensor huge = {"huge", {1, {(int64_t)77 * CHUNK_ELEMENTS + 7}}};
    const struct span inner = {CHUNK_ELEMENTS + 3, (int64_t)75 * CHUNK_ELEMENTS};
    struct pt_error err;

    save_shares(&huge, 1, 1, 2, 1);
    assert_ok(ckpt_commit(".", 1, 1, 2, &err));
    assert_ok(load_elements(&huge, all_of(&huge), 1, &err));
    assert_ok(load_elements(&huge, inner, 1, &err));

    test_flip_bit("checkpoints/step-1/rank-1.safetensors", 9 << 20);
    ck_assert_int_eq(load_elements(&huge, inner, 1, &err), -1);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, "rank-1.safetensors");
}
END_TEST

START_TEST(a_renamed_folder_is_not_taken_for_another_step)
{
    struct pt_error err;

    commit_step_7(&small_tensor, 1);
    assert_ok(path_rename("checkpoints/step-7", "checkpoints/step-8", &err));
    ck_assert_ptr_null(ckpt_reader_open(".", 8, &err));
    assert_contains(err.text, "is not of step 8");
}

START_TEST(a_tensor_has_to_be_as_the_caller_expects)
{
    const struct sample_tensor reshaped = {small_tensor.name, {2, {1, 2}}};
    struct pt_error err;

    commit_step_7(&small_tensor, 1);
    assert_refused(&large_tensor, PT_LASTING, "has no tensor 'classifier:weight'");
    assert_refused(&reshaped, PT_LASTING, "has the shape [2], not [1, 2]");
    ck_assert_int_eq(load_elements(&small_tensor, (struct span){1, 2}, 7, &err), -1);
}

START_TEST(the_newest_step_goes_by_number)
{
    static const char *const names[] = {"step-9", "step-10", "step-11.copy", "step-012",
                                        ".attempt-1-step-13"};
    struct pt_error err;

    ck_assert_int_eq(ckpt_newest_step(".", INT64_MAX, &err), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char folder[PATH_MAX];

        assert_ok(path_format(folder, &err, "checkpoints/%s", names[i]));
        assert_ok(folder_create(folder, &err));
    }
    ck_assert_int_eq(ckpt_newest_step(".", INT64_MAX, &err), 10);
    ck_assert_int_eq(ckpt_newest_step(".", 9, &err), 9);
    ck_assert_int_eq(ckpt_newest_step(".", 8, &err), 0);
}

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, any_number_of_ranks_loads_from_any_other, 0, 6);
    tcase_add_test(cases, a_rank_may_hold_scattered_runs_or_nothing);
    tcase_add_test(cases, a_part_needs_only_its_own_chunks);
    tcase_add_loop_test(cases, a_flipped_bit_in_any_byte_is_noticed, 0, 2);
    tcase_add_test(cases, a_cut_or_missing_file_is_named);
    tcase_add_test(cases, a_newer_version_is_refused_by_name);
    tcase_add_test(cases, a_changed_version_is_damage);
    tcase_add_test(cases, one_reader_takes_pieces_that_split_chunks);
    tcase_add_test(cases, a_tensor_of_many_transfers_loads_from_any_element_and_shows_damage);
    tcase_add_test(cases, a_renamed_folder_is_not_taken_for_another_step);
    tcase_add_test(cases, a_tensor_has_to_be_as_the_caller_expects);
    tcase_add_test(cases, the_newest_step_goes_by_number);
}
