#include "tests/support/test.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "video/service.h"

enum {
    EXIT_SKIPPED = 77,
    TIMEOUT_S = 600, /* only to end a hang: far beyond a sanitized build on a loaded machine */
};

/* Holds each test's folder. The runner removes it, since a test that fails runs no teardown. */
static char suite_folder[PATH_MAX];

static const char *setting(const char *variable, const char *preset)
{
    const char *chosen = getenv(variable);

    return chosen != NULL && chosen[0] != '\0' ? chosen : preset;
}

static int create_suite_folder(struct pt_error *err)
{
    const char *parent = setting("TMPDIR", "/tmp");

    if (path_absolute(suite_folder, parent, "ptflow-test-XXXXXX", err) < 0)
        return -1;
    if (mkdtemp(suite_folder) == NULL)
        return pt_fail_errno(err, "cannot create a folder in %s", parent);
    return 0;
}

/* Makes a path of places.h lead to the target from every folder beside this one. */
static int link_place(const char *folder, const char *place, const char *target,
                      struct pt_error *err)
{
    char from[PATH_MAX];
    char to[PATH_MAX];

    if (path_format(from, err, "%s/%s", folder, place) < 0 ||
        path_absolute(to, NULL, target, err) < 0)
        return -1;
    if (symlink(to, from) < 0)
        return pt_fail_errno(err, "cannot create %s", from);
    return 0;
}

/* Gives test_add_cases a folder like any test's, so that it sees the same places. */
static int enter_first_folder(struct pt_error *err)
{
    const char *source = setting("PTFLOW_SOURCE_DIR", BUILT_FROM);
    const char *build = setting("PTFLOW_BINARY_DIR", BUILT_IN);
    char folder[PATH_MAX];

    if (path_format(folder, err, "%s/first", suite_folder) < 0 || folder_create(folder, err) < 0 ||
        link_place(folder, PTFLOW_SOURCE_DIR, source, err) < 0 ||
        link_place(folder, PTFLOW_BINARY_DIR, build, err) < 0)
        return -1;
    if (chdir(folder) < 0)
        return pt_fail_errno(err, "cannot enter %s", folder);
    return 0;
}

/* It does not lie beside a suite, nor beside the tests' other executables. */
static int name_video_module(struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_absolute(path, NULL, VIDEO_MODULE, err) < 0)
        return -1;
    if (path_exists(path) && setenv("PTFLOW_VIDEO_MODULE", path, 0) < 0)
        return pt_fail_errno(err, "cannot set $PTFLOW_VIDEO_MODULE");
    return 0;
}

static _Noreturn void give_up(const struct pt_error *err)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, err->text);
    exit(EXIT_FAILURE);
}

static _Noreturn void leave_suite(int status)
{
    struct pt_error err;

    if (path_remove(suite_folder, &err) < 0)
        give_up(&err);
    exit(status);
}

static void enter_fresh_folder(void)
{
    char folder[PATH_MAX];
    struct pt_error err;

    assert_ok(path_format(folder, &err, "%s/XXXXXX", suite_folder));
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
}

void test_skip_suite(const char *reason)
{
    printf("%s: skipped: %s\n", program_invocation_short_name, reason);
    leave_suite(EXIT_SKIPPED);
}

void test_need_video(void)
{
    if (!path_exists(VIDEO_MODULE))
        test_skip_suite("it needs a build with FFmpeg's libraries");
}

static bool expects_leaks;

void test_expect_leaks(void)
{
    expects_leaks = true;
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

int __lsan_is_turned_off(void)
{
    return expects_leaks;
}
#endif

void test_write_bytes(const char *path, const void *data, size_t size)
{
    char parent[PATH_MAX];
    struct pt_error err;

    path_parent(parent, path);
    assert_ok(folder_create(parent, &err));

    FILE *file = fopen(path, "we");

    ck_assert_msg(file != NULL, "cannot create %s: %s", path, strerror(errno));
    ck_assert(size == 0 || fwrite(data, size, 1, file) == 1);
    ck_assert_int_eq(fclose(file), 0);
}

void test_write_text(const char *path, const char *text)
{
    test_write_bytes(path, text, strlen(text));
}

char *test_read_file(const char *path, size_t *size)
{
    struct buffer content = {0};
    struct pt_error err;

    assert_ok(file_read(path, SIZE_MAX, &content, &err));
    if (size != NULL)
        *size = content.size;
    return content.data;
}

void test_flip_bit(const char *path, long offset)
{
    FILE *file = fopen(path, "r+e");
    int byte = file != NULL && fseek(file, offset, offset < 0 ? SEEK_END : SEEK_SET) == 0
                   ? fgetc(file)
                   : EOF;

    ck_assert_msg(byte != EOF && fseek(file, -1, SEEK_CUR) == 0 && fputc(byte ^ 1, file) != EOF &&
                      fclose(file) == 0,
                  "cannot change byte %ld of %s", offset, path);
}

static int list_name(void *names, const char *name, struct pt_error *err)
{
    buffer_print(names, " %s", name);
    return buffer_check(names, err);
}

const char *test_list_folder(const char *folder)
{
    static struct buffer names;
    struct pt_error err;

    buffer_truncate(&names, 0);
    assert_ok(folder_visit(folder, list_name, &names, &err));
    return names.size > 0 ? names.data + 1 : "";
}

void test_limit_file_size(size_t bytes)
{
    struct rlimit limit;

    ck_assert(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes;
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

int main(int argc, char **argv)
{
    /* Static, so that a skipped suite leaks nothing. */
    static SRunner *runner;
    struct pt_error err;

    /* A reader of videos starts its own executable again, which here is the suite. */
    if (argc == 2 && strcmp(argv[1], VIDEO_CHILD_COMMAND) == 0)
        video_service_main();

    /* Otherwise, the tests' runs would go into the user's own job and store. */
    unsetenv("SLURM_JOB_ID");
    unsetenv("SLURMD_NODENAME");
    unsetenv("PTFLOW_SITE");
    unsetenv("PTFLOW_STORE");

    if (create_suite_folder(&err) < 0 || enter_first_folder(&err) < 0 ||
        name_video_module(&err) < 0)
        give_up(&err);

    Suite *suite = suite_create(program_invocation_short_name);
    TCase *cases = tcase_create("all");

    suite_add_tcase(suite, cases);
    runner = srunner_create(suite);

    tcase_set_timeout(cases, TIMEOUT_S);
    tcase_add_checked_fixture(cases, enter_fresh_folder, NULL);
    test_add_cases(cases);
    srunner_run_all(runner, CK_ENV);

    int failures = srunner_ntests_failed(runner);

    srunner_free(runner);
    leave_suite(failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
