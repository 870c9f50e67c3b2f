#include "tests/pipeline/stages/harness.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/reporter_owner.h"
#include "shard/set.h"
#include "tests/support/program.h"
#include "tests/support/quoted.h"
#include "tests/support/test.h"

void write_tiny_data(void)
{
    test_write_text("data/trn_X.txt", "a b\n\nAbb c ab a\n");
    test_write_text("data/trn_X_Y.txt", "3 4\n0:1.0 3:1.0\n\n1:1.0 3:1.0\n");
    test_write_text("data/tst_X.txt", "b\nab\n");
    test_write_text("data/tst_X_Y.txt", "2 4\n2:1.0\n0:1.0 1:1.0\n");
    test_write_text("data/Y.txt", "a\nb\nab\nbb\n");
    test_write_text("tokenizer/vocab.txt", TINY_VOCABULARY);
}

void append_gzip(const char *path, const void *data, size_t size)
{
    gzFile file = gzopen(path, "ab");

    ck_assert_ptr_nonnull(file);
    ck_assert_int_eq(gzwrite(file, data, (unsigned)size), size);
    ck_assert_int_eq(gzclose(file), Z_OK);
}

static cJSON *try_options(const struct stage_type *type, const char *options,
                          struct pt_error *refusal)
{
    struct option table = {.type = OPTION_OBJECT, .fields = type->variant.options};
    cJSON *written = parse_quoted_json(options);
    cJSON *resolved = options_resolve(&table, written, "stage", refusal);

    cJSON_Delete(written);
    return resolved;
}

cJSON *resolve_options(const struct stage_type *type, const char *options)
{
    struct pt_error err;
    cJSON *resolved = try_options(type, options, &err);

    assert_made(resolved);
    return resolved;
}

void assert_refused_early(const struct stage_type *type, const char *options, const char *message)
{
    struct pt_error err;
    cJSON *resolved = try_options(type, options, &err);

    ck_assert(resolved == NULL || type->check(resolved, &err) < 0);
    assert_contains(err.text, message);
    cJSON_Delete(resolved);
}

int run_job(const struct stage_type *type, const char *options, struct stage_job job,
            struct pt_error *err)
{
    cJSON *resolved = resolve_options(type, options);

    job.name = type->variant.name;
    job.options = resolved;
    job.ranks = job.ranks > 0 ? job.ranks : 1;

    int outcome = folder_create(job.output, err) < 0 ? -1 : type->run(&job, err);

    cJSON_Delete(resolved);
    return outcome;
}

void run_stage(const struct stage_type *type, const char *options, const char *output, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        struct pt_error err = {0};
        struct stage_job job = {.output = output, .rank = rank, .ranks = ranks, .threads = ranks};

        ck_assert_msg(run_job(type, options, job, &err) == STAGE_DONE, "%s", err.text);
    }
}

void assert_refused(const struct stage_type *type, const char *options, const char *message)
{
    struct pt_error err;

    ck_assert_int_eq(run_job(type, options, (struct stage_job){.output = "out"}, &err), -1);
    assert_contains(err.text, message);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    ck_assert(!path_exists("out/shards.json"));
}

void assert_leaves(const struct stage_type *type, const char *options)
{
    struct pt_error err;
    int reports = open("reports", O_WRONLY | O_CREAT, 0600);
    struct stage_job job = {.output = "out", .reporter = reporter_create(reports, 1, 0, 1, &err)};

    assert_made(job.reporter);
    reporter_catch_signals();
    ck_assert_int_eq(kill(getpid(), SIGUSR1), 0);
    while (!reporter_asked_to_leave(job.reporter))
        usleep(1000);

    ck_assert_int_eq(run_job(type, options, job, &err), STAGE_LEFT);
    ck_assert_msg(rmdir("out") == 0, "the stage left files behind");
    reporter_destroy(job.reporter);
    close(reports);
}

static struct shard_set *open_split(const char *folder, const char *split)
{
    struct pt_error err;
    struct shard_set *set = shard_set_open(folder, split, &err);

    assert_made(set);
    return set;
}

void assert_rows(const char *folder, const char *split, const char *field, const char *rows)
{
    struct pt_error err;
    struct shard_set *set = open_split(folder, split);
    int number = shard_set_field(set, field, &err);
    struct buffer text = {0};

    assert_ok(number);
    for (int64_t sample = 0; sample < shard_set_samples(set); sample++) {
        struct buffer values = {0};

        assert_ok(shard_set_read(set, sample, number, &values, &err));
        for (size_t i = 0; i < values.size / sizeof(int32_t); i++)
            buffer_print(&text, "%s%d", i > 0 ? " " : "", ((int32_t *)values.data)[i]);
        buffer_print(&text, "|");
        buffer_free(&values);
    }

    ck_assert_str_eq(buffer_text(&text), rows);
    buffer_free(&text);
    shard_set_close(set);
}

void assert_attribute(const char *folder, const char *name, int value)
{
    struct shard_set *set = open_split(folder, "trn");

    ck_assert_double_eq(cJSON_GetNumberValue(json_member(shard_set_attributes(set), name)), value);
    shard_set_close(set);
}

void assert_same_folders(const char *one, const char *other)
{
    struct program diff = program_run(ARGUMENTS("diff", "-r", one, other));

    ck_assert_msg(diff.status == 0, "%s", diff.out);
    program_free(&diff);
}
