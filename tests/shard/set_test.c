#include "shard/set.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/random.h"
#include "shard/alignment.h"
#include "shard/inspect.h"
#include "tests/shard/sample_split.h"
#include "tests/support/test.h"

#define SECOND_TAR "out/trn-000001.tar"
#define SECOND_INDEX "out/trn-000001.index"

static const struct sample_split three_shards = {25, 10, 1};
static const struct sample_split many_shards = {300, 3, 1};

static const struct sample_split shapes[] = {
    {0, 10, 1},      /* no shard */
    {1, 10, 1},      /* a member without values */
    {20, 10, 1},     /* a full last shard */
    {2500, 2049, 1}, /* several packs */
    {23, 20, 40000}, /* samples too large to be held in memory */
};

START_TEST(every_sample_reads_back)
{
    struct pt_error err;

    sample_split_write("out", shapes[_i]);

    struct shard_set *set = sample_split_open("out");

    ck_assert_int_eq(shard_set_samples(set), shapes[_i].samples);
    ck_assert_int_eq(shard_set_field(set, "id", &err), 1);
    ck_assert_int_eq(json_member(shard_set_attributes(set), "stretch")->valueint,
                     shapes[_i].stretch);
    for (int64_t sample = shapes[_i].samples - 1; sample >= 0; sample--)
        ck_assert(sample_split_matches(set, shapes[_i], sample));
    shard_set_close(set);
}
END_TEST

/* They come from more shards than stay open. */
START_TEST(many_samples_read_as_each_does_alone)
{
    struct pt_error err;
    struct buffer together = {0};
    struct buffer alone = {0};
    int64_t samples[75];
    uint32_t sizes[COUNT_OF(samples)];

    sample_split_write("out", (struct sample_split){80, 2, 1});
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        samples[i] = (int64_t)(i * 37 % 80);

    struct shard_set *set = sample_split_open("out");

    assert_ok(shard_set_read_many(set, samples, COUNT_OF(samples), 0, &together, sizes, &err));
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        assert_ok(shard_set_read(set, samples[i], 0, &alone, &err));
        ck_assert_uint_eq(sizes[i], samples[i] % 5 * sizeof(int32_t));
    }

    ck_assert_uint_eq(together.size, alone.size);
    ck_assert_mem_eq(together.data, alone.data, alone.size);
    buffer_free(&together);
    buffer_free(&alone);
    shard_set_close(set);
}
END_TEST

struct random_reads {
    pthread_t thread;
    struct shard_set *set;
    uint64_t key;
    int mismatches;
};

static void *read_at_random(void *context)
{
    struct random_reads *reads = context;

    for (uint64_t i = 0; i < 500; i++) {
        int64_t sample = (int64_t)(random_derive(reads->key, i) % many_shards.samples);

        reads->mismatches += !sample_split_matches(reads->set, many_shards, sample);
    }
    return NULL;
}

START_TEST(threads_read_more_shards_than_there_are_descriptors)
{
    struct random_reads reads[4];

    sample_split_write("out", many_shards);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), 0);

    struct shard_set *set = sample_split_open("out");

    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        reads[i] = (struct random_reads){.set = set, .key = i};
        ck_assert_int_eq(pthread_create(&reads[i].thread, NULL, read_at_random, &reads[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        pthread_join(reads[i].thread, NULL);
        ck_assert_int_eq(reads[i].mismatches, 0);
    }
    shard_set_close(set);
}
END_TEST

enum harm {
    FLIP,
    RESIZE,
    REMOVE,
    REPLACE_BY_FIRST_INDEX,
};

/* The first of the damages, which show only when the shard is read. */
enum {
    DEEP_DAMAGES = 2
};

/* The tar has four members of two blocks each. Sample 11 is the first value in the second. */
static const struct damage {
    const char *path;
    enum harm harm;
    int offset;
    const char *message;
} damages[] = {
    {SECOND_TAR, FLIP, 1665, "the 4 bytes at offset 1664 do not match their checksum"},
    {SECOND_INDEX, FLIP, 100, "does not match its checksum at offset 384"},
    {SECOND_TAR, RESIZE, 2048, "ends at offset 2048 instead of 5120"},
    {SECOND_TAR, RESIZE, 6144, "ends at offset 6144 instead of 5120"},
    {SECOND_TAR, REMOVE, 0, "is missing"},
    {SECOND_INDEX, FLIP, 0, "not a shard's index"},
    {SECOND_INDEX, FLIP, 9, "does not match its checksum"},
    {SECOND_INDEX, RESIZE, 0, "not a shard's index"},
    {SECOND_INDEX, RESIZE, 200, "ends at offset 200 instead of 392"},
    {SECOND_INDEX, REMOVE, 0, "is missing"},
    {SECOND_INDEX, REPLACE_BY_FIRST_INDEX, 0, "is the index of another shard"},
};

static void inflict(const struct damage *damage)
{
    struct pt_error err;

    if (damage->harm == FLIP)
        test_flip_bit(damage->path, damage->offset);
    else if (damage->harm == RESIZE)
        ck_assert_int_eq(truncate(damage->path, damage->offset), 0);
    else if (damage->harm == REMOVE)
        assert_ok(path_remove(damage->path, &err));
    else
        assert_ok(output_copy("out/trn-000000.index", damage->path, &err));
}

START_TEST(damage_is_named_and_spares_the_other_shards)
{
    struct pt_error err;
    struct buffer out = {0};

    sample_split_write("out", three_shards);

    struct shard_set *set = sample_split_open("out");

    inflict(&damages[_i]);
    ck_assert_int_eq(shard_set_read(set, 11, 0, &out, &err), -1);
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, damages[_i].path);
    assert_contains(err.text, damages[_i].message);
    ck_assert_uint_eq(out.size, 0);
    ck_assert_int_eq(
        shard_set_read_many(set, (int64_t[]){1, 11, 21}, 3, 0, &out, (uint32_t[3]){0}, &err), -1);
    assert_contains(err.text, damages[_i].message);
    ck_assert(sample_split_matches(set, three_shards, 21));

    buffer_free(&out);
    shard_set_close(set);
}
END_TEST

START_TEST(opening_finds_what_is_missing_or_of_the_wrong_size)
{
    struct pt_error err;

    sample_split_write("out", three_shards);
    inflict(&damages[_i]);

    ck_assert_ptr_null(shard_set_open("out", "trn", &err));
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, damages[_i].path);
    assert_contains(err.text, damages[_i].message);
}
END_TEST

static bool is_reported(const char *path)
{
    struct findings findings = {0};
    bool reported =
        shard_inspect(path, &findings) && strstr(buffer_text(&findings.problems), path) != NULL;

    buffer_free(&findings.contents);
    buffer_free(&findings.problems);
    return reported;
}

START_TEST(a_later_attempt_mends_any_damage)
{
    sample_split_write("out", three_shards);
    inflict(&damages[_i]);
    ck_assert(is_reported(damages[_i].path));

    ck_assert_int_eq(sample_split_attempt("out", three_shards, 0, 1, three_shards.samples), 10);
    ck_assert(!is_reported(damages[_i].path));
}
END_TEST

static const char *const checked_files[] = {SECOND_TAR, SECOND_INDEX, "out/shards.json"};

START_TEST(inspection_notices_a_flipped_bit_in_any_byte)
{
    const char *path = checked_files[_i];
    size_t size;

    sample_split_write("out", three_shards);
    free(test_read_file(path, &size));

    for (long offset = 0; offset < (long)size; offset++) {
        test_flip_bit(path, offset);
        ck_assert_msg(is_reported(path), "offset %ld", offset);
        test_flip_bit(path, offset);
    }
    ck_assert(!is_reported(path));
}
END_TEST

START_TEST(inspection_finds_the_block_in_a_large_tar)
{
    struct findings findings = {0};

    sample_split_write("out", (struct sample_split){23, 20, 40000});
    test_flip_bit("out/trn-000000.tar", 5000000);

    ck_assert(shard_inspect("out", &findings));
    assert_contains(buffer_text(&findings.problems),
                    "000.tar: is damaged: the 65536 bytes at offset 4980736");
    buffer_free(&findings.contents);
    buffer_free(&findings.problems);
}
END_TEST

START_TEST(a_missing_folder_split_or_field_lists_what_is_there)
{
    struct pt_error err;

    sample_split_write("out", three_shards);

    ck_assert_ptr_null(shard_set_open(".", "trn", &err));
    assert_contains(err.text, "holds no shards");
    ck_assert_ptr_null(shard_set_open("out", "val", &err));
    assert_contains(err.text, "has no split 'val'; choose from trn");

    struct shard_set *set = sample_split_open("out");

    ck_assert_int_eq(shard_set_field(set, "tokens", &err), -1);
    assert_contains(err.text, "has no field 'tokens', only: run, id");
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    shard_set_close(set);
}
END_TEST

static const struct {
    const char *split;
    const char *message;
} bad_splits[] = {
    {"\"samples\": 3, \"fields\": [\"id\"], \"shards\": [1, 1]", "do not add up"},
    {"\"samples\": 3, \"fields\": [\"id\"], \"shards\": [4, -1]", "must hold counts"},
    {"\"samples\": 3, \"fields\": [7], \"shards\": [3]", "must hold names"},
    {"\"fields\": [\"id\"], \"shards\": [3]", "samples"},
};

START_TEST(a_manifest_that_contradicts_itself_is_refused)
{
    struct pt_error err;
    struct buffer text = {0};

    buffer_print(&text,
                 "{\"format\": \"ptflow shards\", \"version\": 1, \"attributes\": {}, "
                 "\"splits\": {\"trn\": {\"source\": \"x\", %s}}}",
                 bad_splits[_i].split);

    cJSON *manifest = json_parse(text.data, text.size, "text", &err);

    assert_ok(folder_create("out", &err));
    assert_ok(checksum_save_json("out/shards.json", manifest, &err));
    cJSON_Delete(manifest);

    ck_assert_ptr_null(shard_set_open("out", "trn", &err));
    ck_assert_int_eq(err.kind, PT_BAD_INPUT);
    assert_contains(err.text, "out/shards.json: split 'trn'");
    assert_contains(err.text, bad_splits[_i].message);
    buffer_free(&text);
}
END_TEST

START_TEST(folders_align_by_length_and_not_by_shards)
{
    struct pt_error err;

    sample_split_write("one", three_shards);
    sample_split_write("same", (struct sample_split){25, 100, 1});
    sample_split_write("longer", (struct sample_split){26, 100, 1});

    assert_ok(shard_folders_check_aligned("one", "same", &err));
    ck_assert_int_eq(shard_folders_check_aligned("one", "longer", &err), -1);
    assert_contains(err.text, "split 'trn' has 25 rows from numbers.txt, but 26 from numbers.txt");
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_loop_test(cases, every_sample_reads_back, 0, COUNT_OF(shapes));
    tcase_add_test(cases, many_samples_read_as_each_does_alone);
    tcase_add_test(cases, threads_read_more_shards_than_there_are_descriptors);
    tcase_add_loop_test(cases, damage_is_named_and_spares_the_other_shards, 0, COUNT_OF(damages));
    tcase_add_loop_test(cases, opening_finds_what_is_missing_or_of_the_wrong_size, DEEP_DAMAGES,
                        COUNT_OF(damages));
    tcase_add_loop_test(cases, a_later_attempt_mends_any_damage, 0, COUNT_OF(damages));
    tcase_add_loop_test(cases, inspection_notices_a_flipped_bit_in_any_byte, 0,
                        COUNT_OF(checked_files));
    tcase_add_test(cases, inspection_finds_the_block_in_a_large_tar);
    tcase_add_test(cases, a_missing_folder_split_or_field_lists_what_is_there);
    tcase_add_loop_test(cases, a_manifest_that_contradicts_itself_is_refused, 0,
                        COUNT_OF(bad_splits));
    tcase_add_test(cases, folders_align_by_length_and_not_by_shards);
}
