/* The manifests of checkpoints and of shards, a rank's receipt, and the reads that go by them. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "ckpt/commit.h"
#include "ckpt/inspect.h"
#include "ckpt/manifest.h"
#include "ckpt/reader.h"
#include "ckpt/writer.h"
#include "shard/alignment.h"
#include "shard/inspect.h"
#include "shard/manifest.h"
#include "shard/set.h"
#include "shard/writer.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"

#define STEP 3
#define COMMITTED GIVEN "/checkpoints/step-3"
#define PENDING GIVEN "/checkpoints/.attempt-1-step-3"
#define RANKS 2

/* The seal is the end of the last string. */
static void reseal(const char *path)
{
    struct buffer text = {0};
    char *quote = read_if_present(path, &text) ? strrchr(buffer_text(&text), '"') : NULL;

    if (quote != NULL && quote - text.data >= CHECKSUM_DIGITS) {
        checksum_seal(quote - CHECKSUM_DIGITS, text.data, text.size);
        expect(write_if_possible(path, text.data, text.size));
    }
    buffer_free(&text);
}

static bool finds_no_problem(bool (*inspect)(const char *, struct findings *))
{
    struct findings findings = {0};
    bool is_sound = inspect(GIVEN, &findings) && findings.problems.size == 0;

    expect_that(findings.problems.size == 0 || strstr(findings.problems.data, GIVEN) != NULL,
                findings.problems.data);
    buffer_free(&findings.contents);
    buffer_free(&findings.problems);
    return is_sound;
}

static void take_in_order(void *next, struct span elements, const float *values)
{
    (void)values;
    expect(elements.first == *(int64_t *)next);
    *(int64_t *)next += elements.count;
}

static bool read_tensor(struct ckpt_reader *reader, const struct slice *slice)
{
    struct span all = {0, shape_elements(&slice->shape)};
    int64_t next = 0;
    struct ckpt_request request = {slice->tensor, &slice->shape, all, true, take_in_order, &next};
    struct pt_error err;

    if (ckpt_reader_read(reader, &request, &err) < 0)
        return rejected(&err, COMMITTED);

    expect(next == all.count);
    return true;
}

/* What `ptflow inspect` finds sound has to load. */
static bool read_checkpoint(void)
{
    bool is_sound = finds_no_problem(ckpt_inspect);
    struct ckpt_manifest manifest = {0};
    struct pt_error err;
    struct ckpt_reader *reader = ckpt_reader_open(GIVEN, STEP, &err);

    if (reader == NULL)
        return rejected(&err, COMMITTED);

    expect_ok(ckpt_manifest_load(&manifest, COMMITTED, STEP, &err));
    for (size_t i = 0; i < manifest.slice_count; i++)
        expect(read_tensor(reader, &manifest.slices[i]) || !is_sound);

    ckpt_manifest_free(&manifest);
    ckpt_reader_close(reader);
    return is_sound;
}

/* A refusal is no rank's input, so it may be worth another try. */
static bool commit_checkpoint(void)
{
    struct pt_error err;

    if (ckpt_commit(GIVEN, 1, STEP, RANKS, &err) < 0) {
        expect_that(strstr(err.text, GIVEN) != NULL, err.text);
        return false;
    }
    return read_checkpoint();
}

static bool read_ends(struct shard_set *set, const char *field_name)
{
    int64_t ends[] = {0, shard_set_samples(set) - 1};
    struct buffer samples = {0};
    uint32_t sizes[2];
    struct pt_error err;
    int field = shard_set_field(set, field_name, &err);

    expect_ok(field);

    bool is_read = ends[1] < 0 ||
                   shard_set_read_many(set, ends, 2, field, &samples, sizes, &err) == 0 ||
                   rejected(&err, GIVEN);

    buffer_free(&samples);
    return is_read;
}

static bool read_split(struct manifest_split split)
{
    struct pt_error err;
    struct shard_set *set = shard_set_open(GIVEN, split.name, &err);
    const cJSON *field;
    bool is_read = true;

    if (set == NULL)
        return rejected(&err, GIVEN);

    expect(shard_set_samples(set) == split.samples);
    cJSON_ArrayForEach(field, split.fields)
        is_read &= read_ends(set, field->valuestring);
    shard_set_close(set);
    return is_read;
}

static bool read_shards(void)
{
    bool is_sound = finds_no_problem(shard_inspect);
    struct pt_error err;
    cJSON *manifest = manifest_load(GIVEN, &err);
    const cJSON *split;

    if (manifest == NULL)
        return rejected(&err, GIVEN);

    cJSON_ArrayForEach(split, manifest_splits(manifest))
        expect(read_split(manifest_describe(split)) || !is_sound);
    expect_ok(shard_folders_check_aligned(GIVEN, GIVEN, &err));
    cJSON_Delete(manifest);
    return is_sound;
}

static bool run(void)
{
    reseal(COMMITTED "/manifest.json");
    reseal(GIVEN "/" MANIFEST_FILE);

    if (path_exists(PENDING))
        return commit_checkpoint();
    return path_exists(COMMITTED) ? read_checkpoint() : read_shards();
}

static void save_rank(int rank)
{
    static const float values[] = {1, 2, 3};
    struct ckpt_writer_settings settings = {GIVEN, .attempt = 1, .rank = rank, .keep = 2};
    struct shape shape = {2, {RANKS, 3}};
    struct span share = {3L * rank, 3};
    cJSON *state = cJSON_CreateObject();
    struct pt_error err;
    struct ckpt_writer *writer = ckpt_writer_create(&settings, &err);

    expect_made(writer);
    expect_ok(ckpt_writer_lend(writer, "weight", &shape, share, values, &err));
    if (rank == 0)
        expect_ok(ckpt_writer_lend_frozen(writer, "frozen", &(struct shape){1, {3}}, share, values,
                                          &err));
    expect_ok(ckpt_writer_start(writer, &(struct ckpt_save){STEP, .state = state}, &err));
    expect_ok(ckpt_writer_wait(writer, &err));
    ckpt_writer_destroy(writer);
    cJSON_Delete(state);
}

static void write_checkpoint(bool commits)
{
    struct pt_error err;

    for (int rank = 0; rank < RANKS; rank++)
        save_rank(rank);
    if (commits)
        expect_ok(ckpt_commit(GIVEN, 1, STEP, RANKS, &err));
}

/* With a few bytes for a tar, since a real one would take most of the mutations. */
static void write_shards(void)
{
    const struct shard_split splits[] = {
        {"trn", "trn_X.txt", (const char *[]){"ids", NULL}, .samples = 3, .shard_samples = 2},
        {"lbl", "Y.txt", (const char *[]){NULL}, .samples = 5, .shard_samples = 4},
    };
    struct index_entry entries[] = {{0, 2, index_checksum("ab", 2)},
                                    {1, 1, index_checksum("b", 1)}};
    cJSON *attributes = cJSON_CreateObject();
    char checksum[CHECKSUM_DIGITS + 1];
    char path[PATH_MAX];
    struct pt_error err;

    checksum_format(checksum, "ab", 2);
    for (int number = 0; number < 2; number++) {
        struct shard_identity shard = {GIVEN, "trn", number, .samples = 2 - number, .fields = 1};

        expect_ok(index_save(&shard, entries, 2, checksum, &err));
        expect_ok(shard_path(path, &shard, "tar", &err));
        expect(write_if_possible(path, "ab", 2));
    }

    cJSON_AddNumberToObject(attributes, SHARD_SPLIT_FINGERPRINT, 7);
    expect_ok(shard_manifest_save(GIVEN, splits, 2, attributes, &err));
    cJSON_Delete(attributes);
}

static bool write_seed(int number)
{
    if (number == 0)
        write_shards();
    else
        write_checkpoint(number == 1);
    return number < 3;
}

const struct target manifests_target = {.name = "manifests", .run = run, .write_seed = write_seed};
