#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/test.h"

static struct program submit(const char *const *arguments)
{
    test_write_text("recipe.json",
                    "{\"version\": 1, \"name\": \"shapes\", \"vars\": {\"data\": \"@shapes\"},"
                    " \"stages\": {\"shapes\": {\"type\": \"synthetic\", \"count\": 10},"
                    " \"images\": {\"type\": \"pack_images\", \"data\": \"${data}\","
                    " \"shard_samples\": 5, \"ranks\": 2}}}");

    struct program program = start_recipe("recipe.json", "a", arguments);

    program_wait(&program);
    return program;
}

START_TEST(real_data_replaces_the_shapes_and_may_move)
{
    struct pt_error err;
    char entry[PATH_MAX];

    assert_ran(submit(NULL), "a", "shapes images");

    /* What ptflow writes are WebDataset shards themselves. */
    assert_ok(folder_create("here", &err));
    assert_ok(rename(in_run("a", "images/trn-000000.tar"), "here/0.tar"));
    assert_ok(rename(in_run("a", "images/trn-000001.tar"), "here/1.tar"));
    assert_ok(path_remove("a", &err));

    struct program first = submit(ARGUMENTS("--set", "data=here/{0..1}.tar"));

    assert_exit(first, 0);
    program_free(&first);
    ck_assert_int_eq(count_ranks("a", "shapes", 1), 0);
    ck_assert(path_is_same(in_run("a", "images/trn-000001.tar"), "here/1.tar"));
    ck_assert_ptr_nonnull(realpath(in_run("a", "images"), entry));

    assert_ok(rename("here", "there"));

    struct program second = submit(ARGUMENTS("--set", "data=there/*.tar"));

    assert_exit(second, 0);
    program_free(&second);
    ck_assert(path_is_same(in_run("a", "images/trn-000001.tar"), "there/1.tar"));
    ck_assert(path_is_same(in_run("a", "images"), entry));
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, real_data_replaces_the_shapes_and_may_move);
}
