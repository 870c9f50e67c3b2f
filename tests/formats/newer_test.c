/* Every command refuses a newer ptflow's file by name, and leaves it and all around it alone. */
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"
#include "tests/formats/kept.h"

#define STOPPED SUBMIT("text.json", "runs/stopped")
#define FINISHED(...) SUBMIT("text.json", "runs/finished", "--set", "seed=2", __VA_ARGS__)
#define MODELS(stage) SUBMIT("models.json", "runs/models", "--until", stage)
#define COMMANDS(...) ((const char *const *const[]){__VA_ARGS__, NULL})

/* ---- Ways to make a file version 9 ---- */

/* Puts a 9 after the first occurrence of the text. Returns the content. */
static char *read_raised(const char *path, const char *before, size_t *size)
{
    char *content = test_read_file(path, size);
    char *found = memmem(content, *size, before, strlen(before));

    ck_assert_ptr_nonnull(found);
    found[strlen(before)] = '9';
    return content;
}

static void raise_log(const char *path)
{
    size_t size;
    char *log = read_raised(path, "\"version\":", &size);

    /* This would be damage in a version that is known. */
    *strstr(log, "true") = '1';
    test_write_bytes(path, log, size);
    free(log);
}

static void raise_document(const char *path)
{
    cJSON *document = json_load(path, &err);

    assert_made(document);
    cJSON_SetNumberHelper(json_member(document, "version"), 9);

    bool is_sealed = json_member(document, "checksum") != NULL;

    cJSON_DeleteItemFromObject(document, "checksum");
    assert_ok(is_sealed ? checksum_save_json(path, document, &err)
                        : json_save(path, document, &err));
    cJSON_Delete(document);
}

static void raise_index(const char *path)
{
    size_t size;
    char *index = test_read_file(path, &size);

    index[8] = 9;

    uint64_t hash = hash_bytes(index, size - sizeof hash);

    memcpy(index + size - sizeof hash, &hash, sizeof hash);
    test_write_bytes(path, index, size);
    free(index);
}

static void raise_weights(const char *path)
{
    size_t size;
    uint64_t header_bytes;
    char *file = read_raised(path, "ptflow_checksums_v", &size);

    memcpy(&header_bytes, file, sizeof header_bytes);
    checksum_seal(strstr(file + sizeof header_bytes, "_v9\":\"") + strlen("_v9\":\""), file,
                  sizeof header_bytes + header_bytes);
    test_write_bytes(path, file, size);
    free(file);
}

/* ---- The cases ---- */

static const struct newer {
    const char *path;
    const char *format;
    void (*raise)(const char *path); /* NULL for a file that has yet to be written */
    const char *const *const *commands;
    const char *mark;          /* removed first, so that its stage runs again */
    const char *const *before; /* a command to run first */
} newer_files[] = {
    {"site.json", "ptflow site", NULL,
     .commands = COMMANDS(SUBMIT("text.json", "runs/stopped", "--launcher", "slurm", "--site",
                                 "site.json", "--dry-run"))},
    {"runs/finished/events.jsonl", "ptflow events", raise_log,
     .commands = COMMANDS(PTFLOW("status", "runs/finished"), PTFLOW("logs", "runs/finished"),
                          PTFLOW("stop", "runs/finished"), PTFLOW("resize", "runs/finished", "2"),
                          PTFLOW("predict", "runs/finished"), FINISHED("--dry-run"),
                          FINISHED("--force", "train"))},
    {"runs/finished/train/../finished", "ptflow finished", raise_document,
     .commands =
         COMMANDS(FINISHED("--dry-run"), FINISHED("--ranks", "1"), FINISHED("--force", "vocab"))},
    {"runs/stopped/train/../key.json", "ptflow key", raise_document,
     .commands = COMMANDS(STOPPED, SUBMIT("text.json", "runs/stopped", "--set", "seed=3"))},
    {"runs/.store/.runs/2f72e6bd6c898fbd98bf42acf75419bc.json", "ptflow run", raise_document,
     .commands = COMMANDS(PTFLOW("gc", "--forget-missing"))},
    {"runs/stopped/tokenize/shards.json", "ptflow shards", raise_document,
     .commands = COMMANDS(PTFLOW("inspect", "runs/stopped/tokenize"), STOPPED)},
    {"runs/stopped/labels/shards.json", "ptflow shards", raise_document,
     .commands = COMMANDS(STOPPED), .mark = "runs/stopped/labels/../finished"},
    {"runs/models/frames/shards.json", "ptflow shards", raise_document,
     .commands = COMMANDS(MODELS("words")), .mark = "runs/models/words/../finished"},
    {"runs/stopped/labels/trn-000000.index", "ptflow index", raise_index,
     .commands = COMMANDS(PTFLOW("inspect", "runs/stopped/labels"), STOPPED)},
    {"runs/stopped/labels/trn-000000.index", "ptflow index", raise_index,
     .commands = COMMANDS(STOPPED), .mark = "runs/stopped/labels/../finished"},
    {"runs/models/images/trn-000000.index", "ptflow index", raise_index,
     .commands = COMMANDS(MODELS("images")), .mark = "runs/models/images/../finished"},
    {"runs/models/images/trn-000000.json", "ptflow tally", raise_document,
     .commands = COMMANDS(MODELS("images")), .mark = "runs/models/images/../finished"},
    {"runs/stopped/train/checkpoints/step-9/manifest.json", "ptflow-checkpoint", raise_document,
     .commands = COMMANDS(PTFLOW("inspect", "runs/stopped/train"), STOPPED,
                          SUBMIT("text.json", "runs/next", "--set",
                                 "train.init_from=runs/stopped/train/checkpoints/step-9"))},
    {"runs/stopped/train/skips.json", "ptflow-skips", NULL, .commands = COMMANDS(STOPPED)},
    {"runs/finished/train/model/config.json", "ptflow-model", raise_document,
     .commands =
         COMMANDS(PTFLOW("predict", "runs/finished"),
                  SUBMIT("text.json", "runs/next", "--set", "train.init_from=runs/finished"))},
    {"runs/finished/train/model/classifier.safetensors", "ptflow checksums", raise_weights,
     .commands = COMMANDS(PTFLOW("inspect", "runs/finished/train/model"),
                          PTFLOW("predict", "runs/finished"))},
    {"runs/finished/evaluate/.progress.json", "ptflow-evaluation-progress", NULL,
     .commands = COMMANDS(FINISHED("--ranks", "1")), .mark = "runs/finished/evaluate/../finished"},
    {"runs/models/features/.progress.json", "ptflow-embedding-progress", NULL,
     .commands = COMMANDS(MODELS("features")), .mark = "runs/models/features/../finished",
     .before = MODELS("features")},
};

static void plant(const struct newer *newer)
{
    if (newer->before != NULL)
        assert_prints(newer->before, "");
    if (newer->mark != NULL)
        assert_ok(path_remove(newer->mark, &err));

    if (newer->raise != NULL) {
        newer->raise(newer->path);
        return;
    }

    cJSON *document = json_create_document(newer->format, 9);

    assert_ok(json_save(newer->path, document, &err));
    cJSON_Delete(document);
}

/* Locks and fences only say who is at work. */
static int list_file(void *list, const char *path, const struct stat *status,
                     struct pt_error *error)
{
    char digest[DIGEST_SIZE];

    if (strcmp(path_name(path), ".runs") == 0)
        return 1;
    if (!S_ISREG(status->st_mode) || text_ends_with(path, "/lock") ||
        text_ends_with(path, "/fence"))
        return 0;
    if (digest_file(digest, path, error) < 0)
        return -1;

    buffer_print(list, "%s %s\n", digest, path);
    return 0;
}

/* For the caller to free. */
static struct buffer list_store(void)
{
    struct buffer list = {0};

    assert_ok(folder_walk("runs/.store", list_file, &list, &err));
    return list;
}

static void assert_refused(const char *const *command, const struct newer *newer)
{
    struct program program = program_run(command);
    struct buffer words = {0};

    buffer_print(&words, "%s: is version 9 of '%s', and this ptflow reads up to version ",
                 path_name(newer->path), newer->format);

    assert_exit(program, 2);
    assert_contains(program.log, buffer_text(&words));
    assert_contains(program.log, "; use a newer ptflow");
    ck_assert_msg(!strstr(program.log, "damaged") && !strstr(program.out, "damaged") &&
                      !strstr(program.log, "--force"),
                  "%s", program.log);

    buffer_free(&words);
    program_free(&program);
}

START_TEST(a_newer_file_is_refused_by_name_and_nothing_changes)
{
    const struct newer *newer = &newer_files[_i];
    char digests[2][DIGEST_SIZE];

    plant(newer);
    assert_ok(digest_file(digests[0], newer->path, &err));

    struct buffer before = list_store();

    for (const char *const *const *command = newer->commands; *command != NULL; command++)
        assert_refused(*command, newer);

    struct buffer after = list_store();

    assert_ok(digest_file(digests[1], newer->path, &err));
    ck_assert_str_eq(digests[0], digests[1]);
    ck_assert_msg(strcmp(buffer_text(&before), buffer_text(&after)) == 0, "the store has changed");
    buffer_free(&before);
    buffer_free(&after);
}
END_TEST

static const char *const entry_files[] = {
    "runs/finished/train/../finished",
    "runs/stopped/train/../key.json",
};

START_TEST(gc_keeps_a_newer_entry_that_no_run_uses)
{
    char real[PATH_MAX];

    ck_assert_ptr_nonnull(realpath(entry_files[_i], real));
    raise_document(real);
    assert_ok(path_remove("runs/finished", &err));
    assert_ok(path_remove("runs/stopped", &err));

    assert_prints(PTFLOW("gc", "--forget-missing"), "is version 9 of");
    ck_assert(path_exists(real));
}
END_TEST

void test_add_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, kept_copy, NULL);
    tcase_add_loop_test(cases, a_newer_file_is_refused_by_name_and_nothing_changes, 0,
                        COUNT_OF(newer_files));
    tcase_add_loop_test(cases, gc_keeps_a_newer_entry_that_no_run_uses, 0, COUNT_OF(entry_files));
}
