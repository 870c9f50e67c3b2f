#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/test.h"

#define PTFLOW(...) program_run(ARGUMENTS(PTFLOW_PROGRAM, __VA_ARGS__))

static struct pt_error err;

static void expect(struct program program, int status, const char *told)
{
    assert_exit(program, status);
    assert_contains(program.log, told);
    program_free(&program);
}

static void try_template(const char *name)
{
    char recipe[PATH_MAX];
    struct program init = PTFLOW("init", name);
    bool lacks_data = strstr(init.log, "Its data is not shipped") != NULL;

    ck_assert_int_eq(lacks_data, strstr(name, "amazon") != NULL);
    assert_ok(path_format(recipe, &err, "%s.json", path_name(name)));
    assert_contains(init.out, recipe);
    expect(init, 0, recipe);

    expect(PTFLOW("submit", recipe, "--dry-run", "--device", "cpu"), lacks_data ? 2 : 0,
           lacks_data ? "/data/" : "run: runs/");
    ck_assert_int_eq(unlink(recipe), 0);
}

START_TEST(every_listed_template_is_ready_to_submit)
{
    struct program list = PTFLOW("init");

    assert_exit(list, 0);
    assert_contains(list.out, "\nxc_bert                A small BERT");
    ck_assert_ptr_null(strstr(list.out, "slurm/site"));

    for (char *line = strtok(list.out, "\n"); line != NULL; line = strtok(NULL, "\n")) {
        line[strcspn(line, " ")] = '\0';
        if (*line != '\0')
            try_template(line);
    }

    assert_listing(".", "all_reduce.c ddp.py");
    program_free(&list);
}
END_TEST

START_TEST(the_copy_keeps_its_layout_and_names_the_schema)
{
    expect(PTFLOW("init", "xc_bert"), 0, "'ptflow submit xc_bert.json'");
    assert_listing(".", "xc_bert.json");

    char *copy = test_read_file("xc_bert.json", NULL);
    char *shipped = test_read_file(SHIPPED_RECIPE, NULL);

    assert_contains(copy, "{\n  \"$schema\": \"file:///");
    assert_contains(copy, "/docs/recipe.schema.json\",\n  \"version\": 1,\n");
    assert_contains(copy, strstr(shipped, "data/debtags"));
    free(shipped);
    free(copy);
}
END_TEST

static const char *const taken_names[] = {"ddp.json", "ddp.py"};

START_TEST(nothing_is_written_if_a_name_is_taken)
{
    test_write_text(taken_names[_i], "mine");
    expect(PTFLOW("init", "ddp"), 2, "is there already");
    assert_listing(".", taken_names[_i]);

    char *kept = test_read_file(taken_names[_i], NULL);

    ck_assert_str_eq(kept, "mine");
    free(kept);
}
END_TEST

START_TEST(a_link_that_leads_nowhere_is_not_written_through)
{
    ck_assert_int_eq(symlink("elsewhere", "mae.json"), 0);
    expect(PTFLOW("init", "mae"), 2, "./mae.json is there already");
    assert_listing(".", "mae.json");
}
END_TEST

START_TEST(a_whole_name_wins_over_a_last_part)
{
    expect(PTFLOW("init", "mpi"), 0, "mpi.json");
    assert_listing(".", "mpi.json");
}
END_TEST

static const char *const wrong_names[][2] = {
    {"xc_brt", "did you mean 'xc_bert'?"},
    {"../recipes/mae", "choose from command/ddp, command/mpi, mae"},
    {"site", "there is no template 'site'"},
    {"", "there is no template ''"},
};

START_TEST(a_wrong_name_gets_a_suggestion)
{
    expect(PTFLOW("init", wrong_names[_i][0]), 2, wrong_names[_i][1]);
    assert_listing(".", "");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, every_listed_template_is_ready_to_submit);
    tcase_add_test(cases, the_copy_keeps_its_layout_and_names_the_schema);
    tcase_add_loop_test(cases, nothing_is_written_if_a_name_is_taken, 0, COUNT_OF(taken_names));
    tcase_add_test(cases, a_link_that_leads_nowhere_is_not_written_through);
    tcase_add_test(cases, a_whole_name_wins_over_a_last_part);
    tcase_add_loop_test(cases, a_wrong_name_gets_a_suggestion, 0, COUNT_OF(wrong_names));
}
