/* Every target on its seeds, and on the same mutations of them each time. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/mutation.h"
#include "tests/fuzz/target.h"
#include "tests/support/test.h"

enum {
    MUTANTS = 400,
    MOST_CHANGES = 3,
};

extern const struct target answers_target, events_target, index_target, labels_target,
    manifests_target, npy_target, recipes_target, safetensors_target, tables_target,
    tokenizer_target;

static const struct target *const targets[] = {
    &answers_target, &events_target,  &index_target,       &labels_target, &manifests_target,
    &npy_target,     &recipes_target, &safetensors_target, &tables_target, &tokenizer_target,
};

static bool run_mutant(const struct target *target, const struct buffer *seeds, size_t seed_count,
                       size_t number)
{
    const struct buffer *seed = &seeds[number % seed_count];
    uint64_t key = random_derive(random_purpose(0, target->name), number);
    struct buffer input = {0};

    buffer_append(&input, seed->data, seed->size);
    for (uint64_t change = 0; change <= key % MOST_CHANGES; change++)
        mutate(&input, &seeds[(key >> 8) % seed_count], random_derive(key, change));

    bool is_taken = target_run(target, buffer_text(&input), input.size);

    buffer_free(&input);
    return is_taken;
}

START_TEST(seeds_are_taken_and_mutants_keep_the_properties)
{
    const struct target *target = targets[_i];
    struct buffer list = {0};
    int taken = 0;

    scratch_create();
    target_list_seeds(target, PTFLOW_SOURCE_DIR, &list);

    const struct buffer *seeds = (const struct buffer *)list.data;
    size_t count = list.size / sizeof *seeds;

    ck_assert_uint_gt(count, 0);
    for (size_t i = 0; i < count; i++)
        ck_assert_msg(target_run(target, seeds[i].data, seeds[i].size),
                      "%s refuses its seed:\n%.200s", target->name, seeds[i].data);

    for (size_t number = 0; number < MUTANTS; number++)
        taken += run_mutant(target, seeds, count, number);

    /* Otherwise the mutants stop at a checksum, or nothing looks at them. */
    ck_assert_msg(taken > MUTANTS / 50 && taken < MUTANTS - MUTANTS / 10,
                  "%s takes %d of %d mutants", target->name, taken, MUTANTS);
    seeds_free(&list);
}
END_TEST

/* Its first line, which is no part of any file, is from the message. */
static int check_refusal(void *target, const char *path, const struct stat *status,
                         struct pt_error *err)
{
    static struct buffer messages;
    size_t size;
    char *input = test_read_file(path, &size);

    (void)status;
    buffer_truncate(&messages, 0);
    rejections_collect(&messages);
    ck_assert_msg(!target_run(target, input, size), "%s is taken", path);

    input[strcspn(input, "\n")] = '\0';
    ck_assert_str_ne(input, "");
    assert_contains(buffer_text(&messages), input);
    free(input);
    return buffer_check(&messages, err);
}

START_TEST(what_once_broke_a_parser_is_refused_in_the_right_words)
{
    char folder[PATH_MAX];
    struct pt_error err;

    scratch_create();
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        assert_ok(path_format(folder, &err, PTFLOW_SOURCE_DIR "/tests/fuzz/refused/%s",
                              targets[i]->name));
        if (path_exists(folder))
            assert_ok(folder_walk(folder, check_refusal, (void *)targets[i], &err));
    }
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, seeds_are_taken_and_mutants_keep_the_properties, 0,
                        COUNT_OF(targets));
    tcase_add_test(cases, what_once_broke_a_parser_is_refused_in_the_right_words);
}
