/* What a submit shows on a real terminal. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "tests/support/program.h"
#include "tests/support/test.h"

#define RECIPE                                                                                     \
    "{\"version\": 1, \"stages\": {\"a\": {\"type\": \"command\", \"argv\": [\"true\"]}}}"
#define CLEAR_LINE "\033[K"
#define END_OF_COLOUR "\033[0m"

static struct buffer watch_submit(void)
{
    struct buffer screen = {0};
    char bytes[4096];
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

    ck_assert(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);
    ck_assert_int_eq(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 80}), 0);

    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC);

    ck_assert_int_ge(terminal, 0);

    struct program submit = program_start_between(
        ARGUMENTS("sh", "-c", "exec \"$0\" submit recipe.json 2>&1", PTFLOW_PROGRAM), -1, terminal);

    close(terminal);
    for (ssize_t size; (size = read(master, bytes, sizeof bytes)) > 0;)
        buffer_append(&screen, bytes, (size_t)size);

    program_wait(&submit);
    assert_exit(submit, 0);
    program_free(&submit);
    close(master);
    return screen;
}

static const struct {
    const char *terminal;
    const char *no_color;
    bool is_live;
    bool has_colour;
} settings[] = {
    {"xterm", "", .is_live = true, .has_colour = true},
    {"xterm", "1", .is_live = true, .has_colour = false},
    {"dumb", "", .is_live = false, .has_colour = false},
};

START_TEST(the_environment_turns_colour_and_redrawing_off)
{
    test_write_text("recipe.json", RECIPE);
    setenv("TERM", settings[_i].terminal, 1);
    setenv("NO_COLOR", settings[_i].no_color, 1);

    struct buffer screen = watch_submit();

    assert_contains(buffer_text(&screen), "done");
    ck_assert_int_eq(strstr(buffer_text(&screen), CLEAR_LINE) != NULL, settings[_i].is_live);
    ck_assert_int_eq(strstr(buffer_text(&screen), END_OF_COLOUR) != NULL, settings[_i].has_colour);
    buffer_free(&screen);
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, the_environment_turns_colour_and_redrawing_off, 0,
                        COUNT_OF(settings));
}
