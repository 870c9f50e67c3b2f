#include "tests/fuzz/target.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/fuzz/bundle.h"
#include "tests/fuzz/expect.h"

static char scratch[PATH_MAX];

static void remove_scratch(void)
{
    path_remove_idle(scratch);
}

static bool create_scratch_in(const char *folder)
{
    snprintf(scratch, sizeof scratch, "%s/ptflow-fuzz-XXXXXX", folder);
    return mkdtemp(scratch) != NULL;
}

void scratch_create(void)
{
    expect(create_scratch_in("/dev/shm") || create_scratch_in("/tmp"));
    expect(atexit(remove_scratch) == 0);
}

/* Returns a descriptor of the folder that was the current one. */
static int enter(const char *folder)
{
    int before = open(".", O_PATH | O_CLOEXEC);

    expect_that(before >= 0 && chdir(folder) == 0, folder);
    return before;
}

static int enter_scratch(void)
{
    int before = enter(scratch);
    struct pt_error err;

    expect_ok(path_remove(GIVEN, &err));
    expect_ok(path_remove(WRITTEN, &err));
    expect(mkdir(GIVEN, 0700) == 0 && mkdir(WRITTEN, 0700) == 0);
    return before;
}

static void go_back(int before)
{
    expect(fchdir(before) == 0);
    close(before);
}

/* A bit for each of some descriptors that is open. New ones take the lowest that are free. */
static unsigned open_descriptors(int first)
{
    unsigned bits = 0;

    for (int i = 0; i < 8; i++)
        bits |= (unsigned)(fcntl(first + i, F_GETFD) >= 0) << i;
    return bits;
}

bool target_run(const struct target *target, const char *input, size_t size)
{
    int before = enter_scratch();
    unsigned descriptors = open_descriptors(before);

    bundle_unpack(input, size, GIVEN);

    bool is_taken = target->run();

    expect(open_descriptors(before) == descriptors);
    go_back(before);
    return is_taken;
}

static struct buffer *add_seed(struct buffer *seeds)
{
    buffer_append(seeds, &(struct buffer){0}, sizeof(struct buffer));
    expect(!seeds->failed);
    return (struct buffer *)(seeds->data + seeds->size) - 1;
}

static void add_found_seeds(const char *pattern, bool are_bundles, struct buffer *seeds)
{
    glob_t found = {0};

    expect_that(glob(pattern, 0, NULL, &found) == 0 || are_bundles, pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (are_bundles)
            expect(read_if_present(found.gl_pathv[i], add_seed(seeds)));
        else
            bundle_pack(add_seed(seeds), found.gl_pathv[i]);
    }
    globfree(&found);
}

static bool add_written_seed(const struct target *target, int number, struct buffer *seeds)
{
    int before = enter_scratch();
    bool exists = target->write_seed(number);

    if (exists)
        bundle_pack(add_seed(seeds), GIVEN);
    go_back(before);
    return exists;
}

void target_list_seeds(const struct target *target, const char *source_tree, struct buffer *seeds)
{
    /* From within, so that no character of the tree's own path is taken for a wildcard. */
    int before = enter(source_tree);
    char pattern[PATH_MAX];

    snprintf(pattern, sizeof pattern, "tests/fuzz/seeds/%s/*", target->name);
    add_found_seeds(pattern, true, seeds);
    for (int i = 0; target->borrowed_seeds != NULL && target->borrowed_seeds[i] != NULL; i++)
        add_found_seeds(target->borrowed_seeds[i], false, seeds);
    go_back(before);

    for (int number = 0; target->write_seed != NULL; number++)
        if (!add_written_seed(target, number, seeds))
            break;
}

void seeds_free(struct buffer *seeds)
{
    for (size_t i = 0; i < seeds->size / sizeof(struct buffer); i++)
        buffer_free((struct buffer *)seeds->data + i);
    buffer_free(seeds);
}
