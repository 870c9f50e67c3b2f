/* An install, moved to an awkward place and used from outside the checkout. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "tests/end_to_end/runs.h"
#include "tests/support/test.h"

#define PREFIX "moved ${here}"
#define INSTALLED (PREFIX "/bin/ptflow")

static void expect(const char *const *arguments, const char *printed)
{
    struct program program = program_run(arguments);

    assert_exit(program, 0);
    assert_contains(program.out, printed);
    program_free(&program);
}

static void install(void)
{
    char prefix[PATH_MAX];
    struct pt_error err;

    assert_ok(path_absolute(prefix, NULL, "prefix", &err));
    expect(ARGUMENTS(CMAKE_PROGRAM, "--install", PTFLOW_BINARY_DIR, "--prefix", prefix,
                     "--component", "ptflow"),
           "/bin/ptflow");
    ck_assert_int_eq(rename("prefix", PREFIX), 0);
    ck_assert_int_eq(unsetenv("PTFLOW_VIDEO_MODULE"), 0);
}

START_TEST(a_moved_install_finds_its_files_and_trains)
{
    install();
    assert_listing(PREFIX "/share/man/man1", "ptflow.1");
    assert_listing(PREFIX "/share/bash-completion/completions", "ptflow");
    ck_assert(path_exists(PREFIX "/share/doc/ptflow/docs/options.md"));

    expect(ARGUMENTS(INSTALLED, "doctor"), path_exists(VIDEO_MODULE)
                                               ? PREFIX "/lib/ptflow/ptflow-video.so: loaded"
                                               : PREFIX "/lib/ptflow/ptflow-video.so: not there");
    expect(ARGUMENTS(INSTALLED, "init", "command/ddp"), "wrote ddp.py");
    expect(ARGUMENTS(INSTALLED, "init", "xc_bert"), "wrote xc_bert.json");

    char *recipe = test_read_file("xc_bert.json", NULL);

    assert_contains(recipe, "/moved%20%24%7Bhere%7D/share/ptflow/recipe.schema.json\"");
    assert_contains(recipe, "/moved $${here}/share/ptflow/recipes/data/debtags\"");
    free(recipe);

    expect(ARGUMENTS(INSTALLED, "submit", "xc_bert.json", "--run", "a/run", "--device", "cpu",
                     "--set", "vocab.size=300", "--set", "train.model.encoder.width=16", "--set",
                     "train.steps=2"),
           "samples 4618");

    /* The schema is no part of any key, and neither is the data's place. */
    assert_ran(
        submit_shipped("a", ARGUMENTS("--set", "vocab.size=300", "--set",
                                      "train.model.encoder.width=16", "--set", "train.steps=2")),
        "a", "");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_test(cases, a_moved_install_finds_its_files_and_trains);
}
