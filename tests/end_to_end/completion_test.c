/* scripts/completion.bash, called as bash calls it. */
#include "base/file.h"
#include "base/memory.h"
#include "tests/support/program.h"
#include "tests/support/test.h"

#define SUBMIT "ptflow submit " PTFLOW_SOURCE_DIR "/recipes/xc_bert.json "

/* Takes the line, and its end that is replaced. It prints the options that completion sets. */
#define PRESS_TAB                                                                                  \
    "set -u; source " PTFLOW_SOURCE_DIR "/scripts/completion.bash; compopt() { echo \"[$2]\"; }; " \
    "COMP_LINE=\"$1 after the cursor\" COMP_POINT=${#1}; _ptflow " PTFLOW_BINARY_DIR               \
    "/ptflow \"$2\"; "

static void write_run(const char *name)
{
    char path[PATH_MAX];
    struct pt_error err;

    assert_ok(path_format(path, &err, "runs/%s/events.jsonl", name));
    test_write_text(path, "{}\n");
    assert_ok(path_format(path, &err, "runs/%s/recipe.json", name));
    test_write_text(path, "{\"version\": 1, \"stages\": {\"draw\": {\"type\": \"synthetic\"}}}");
}

static void expect(const char *script, const char *line, const char *replaced, const char *printed)
{
    struct program bash = program_run(ARGUMENTS("bash", "-c", script, "bash", line, replaced));

    assert_exit(bash, 0);
    ck_assert_str_eq(bash.log, "");
    ck_assert_str_eq(bash.out, printed);
    program_free(&bash);
}

static const char *const lines[][3] = {
    {"ptflow st", "st", "status stop\n"},
    {"ptflow --v", "--v", "--version\n"},
    {"ptflow unknown ", "", "\n"},
    {"ptflow help adamw", "adamw", "adamw\n"},
    {"ptflow help sc", "sc", "schema\n"},
    {"ptflow init xc_de", "xc_de", "xc_debdeps xc_debtags\n"},
    {"ptflow submit ", "", "[default]\n\n"},
    {"ptflow submit --d", "--d", "--device --dry-run --detach\n"},
    {"ptflow submit --device c", "c", "cpu cuda\n"},
    {"ptflow submit --launcher=", "", "auto local slurm\n"},
    {"ptflow submit --run ", "", "[dirnames]\n\n"},
    {"ptflow submit --ranks ", "", "\n"},
    {"ptflow submit missing.json --until ", "", "\n"},
    {SUBMIT "--dry-run --ranks=2 --force t", "t", "tokenize train\n"},
    {SUBMIT "--set da", "da", "[nospace]\ndata= data_options=\n"},
    {SUBMIT "--set data=", "", "[default]\n\n"},
    {SUBMIT "--set train.ste", "train.ste", "[nospace]\ntrain.steps=\n"},
    {SUBMIT "--set=train.optimizer.classifier.mo", "train.optimizer.classifier.mo",
     "[nospace]\ntrain.optimizer.classifier.momentum=\n"},
    {SUBMIT "--set train.precision=b", "b", "[default]\nbf16\n"},
    {SUBMIT "--set train.schedule.type=cos", "cos", "[default]\ncosine\n"},
    {"ptflow status ", "", "[dirnames]\nmy\\ run\n"},
    {"ptflow status my\\", "my\\", "[dirnames]\nmy\\ run\n"},
    {"ptflow status 'my ", "my ", "[dirnames]\nmy run\n"},
    {"ptflow status my\\ run ", "", "--json --help\n"},
    {"ptflow logs --follow \"my run\" ", "", "draw\n"},
    {"ptflow predict my\\ run a.txt ", "", "[default]\n\n"},
};

START_TEST(each_place_gets_its_words)
{
    write_run("my run");
    test_write_text("runs/no run/notes", "");
    expect(PRESS_TAB "echo \"${COMPREPLY[*]}\"", lines[_i][0], lines[_i][1], lines[_i][2]);
}
END_TEST

static const char *const odd_names[] = {
    "$(touch evaluated)", "`touch evaluated`", "a;b&c|d>e", "it's \"so\" \\ !", "*", "~#{a,b}",
    "k\xc3\xa4se",
};

/* The shell reads the completed word back as the name. */
START_TEST(an_odd_name_stays_text)
{
    write_run(odd_names[_i]);
    expect(PRESS_TAB "eval \"printf %s ${COMPREPLY[*]}\" >word", "ptflow stop ", "",
           "[dirnames]\n");
    expect("printf %s \"$(<word)\"", "", "", odd_names[_i]);
    assert_listing(".", "runs word");
}
END_TEST

START_TEST(what_cannot_be_quoted_is_not_offered)
{
    write_run("two\nlines");
    write_run("\033[2J");
    write_run("\xff");
    expect(PRESS_TAB "echo ${#COMPREPLY[@]}", "ptflow stop ", "", "[dirnames]\n0\n");

    write_run("$(touch evaluated)");
    expect(PRESS_TAB "echo ${#COMPREPLY[@]}", "ptflow stop \"", "", "[dirnames]\n0\n");
}
END_TEST

START_TEST(the_line_is_not_evaluated)
{
    expect(PRESS_TAB, "ptflow logs \"$(touch evaluated)\" `touch evaluated`", "`touch evaluated`",
           "");
    assert_listing(".", "");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, each_place_gets_its_words, 0, COUNT_OF(lines));
    tcase_add_loop_test(cases, an_odd_name_stays_text, 0, COUNT_OF(odd_names));
    tcase_add_test(cases, what_cannot_be_quoted_is_not_offered);
    tcase_add_test(cases, the_line_is_not_evaluated);
}
