/* What libFuzzer calls. Each program is built with TARGET as the name of its struct target. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/mutation.h"
#include "tests/fuzz/target.h"

extern const struct target TARGET;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static struct buffer seeds;

static size_t seed_count(void)
{
    return seeds.size / sizeof(struct buffer);
}

static const struct buffer *seed_at(size_t index)
{
    return (const struct buffer *)seeds.data + index;
}

/* Puts the seeds into the folder $PTFLOW_FUZZ_CORPUS, for libFuzzer to find. */
int LLVMFuzzerInitialize(int *argc, char ***argv) // NOLINT(readability-non-const-parameter)
{
    const char *corpus = getenv("PTFLOW_FUZZ_CORPUS");
    char path[PATH_MAX];
    struct pt_error err;

    (void)argc;
    (void)argv;
    scratch_create();
    target_list_seeds(&TARGET, BUILT_FROM, &seeds);

    for (size_t i = 0; corpus != NULL && i < seed_count(); i++) {
        expect_ok(path_format(path, &err, "%s/seed-%zu", corpus, i));
        expect_that(write_if_possible(path, seed_at(i)->data, seed_at(i)->size), path);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run(&TARGET, (const char *)data, size);
    return 0;
}

/* libFuzzer's own changes learn from comparisons, and ours know numbers, lines and JSON. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    struct buffer input = {0};

    if (seed % 2 == 0)
        return LLVMFuzzerMutate(data, size, most);

    buffer_append(&input, data, size);
    mutate(&input, seed_at(seed / 2 % seed_count()), seed);
    size = (size_t)smaller((int64_t)input.size, (int64_t)most);
    memcpy(data, buffer_text(&input), size);
    buffer_free(&input);
    return size;
}
