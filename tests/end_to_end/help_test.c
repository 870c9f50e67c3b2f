#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/program.h"
#include "tests/support/test.h"

static const char *const generated[][2] = {
    {"reference", PTFLOW_SOURCE_DIR "/docs/options.md"},
    {"schema", PTFLOW_SOURCE_DIR "/docs/recipe.schema.json"},
};

START_TEST(generated_files_are_current)
{
    struct program help = program_run(ARGUMENTS(PTFLOW_PROGRAM, "help", generated[_i][0]));
    char *file = test_read_file(generated[_i][1], NULL);

    assert_exit(help, 0);
    ck_assert_msg(strcmp(help.out, file) == 0,
                  "%s is out of date; run `cmake --build build -t regenerate`", generated[_i][1]);
    free(file);
    program_free(&help);
}
END_TEST

START_TEST(the_built_man_page_has_commands_flags_and_options)
{
    char *page = test_read_file(PTFLOW_BINARY_DIR "/ptflow.1", NULL);

    assert_contains(page, "\n.SS ptflow logs RUN [STAGE]\n");
    assert_contains(page, "\n.B \\-\\-device auto|cpu|cuda\n");
    assert_contains(page, "\n\\fBcheckpoint.keep\\fR: an integer");

    /* A line of text that starts with a dot would be taken for a command, and lost. */
    assert_contains(page, "\n\\&.txt or .txt.gz:\n");
    free(page);
}
END_TEST

static const struct {
    const char *topic;
    const char *part;
} pages[] = {
    {"recipe", "hang_timeout_s: a number from 0"},
    {"tokenize", "tokenizer: a path or \"@stage\"; required"},
    {"train", "checkpoint.keep: an integer"},
    {"xc", "encoder.layers: an integer"},
    {"adamw", "adamw (optimizer)"},
    {"cosine", "cosine (schedule)"},
};

START_TEST(each_type_has_a_page_and_is_listed)
{
    struct program help = program_run(ARGUMENTS(PTFLOW_PROGRAM, "help", pages[_i].topic));
    struct program overview = program_run(ARGUMENTS(PTFLOW_PROGRAM, "help"));

    assert_exit(help, 0);
    assert_contains(help.out, pages[_i].part);
    assert_contains(overview.out, pages[_i].topic);
    program_free(&overview);
    program_free(&help);
}
END_TEST

START_TEST(an_unknown_topic_gets_the_nearest)
{
    struct program help = program_run(ARGUMENTS(PTFLOW_PROGRAM, "help", "adamv"));

    assert_exit(help, 2);
    assert_contains(help.log, "did you mean 'adamw'?");
    program_free(&help);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, generated_files_are_current, 0, COUNT_OF(generated));
    tcase_add_test(cases, the_built_man_page_has_commands_flags_and_options);
    tcase_add_loop_test(cases, each_type_has_a_page_and_is_listed, 0, COUNT_OF(pages));
    tcase_add_test(cases, an_unknown_topic_gets_the_nearest);
}
