/* Safetensors files, and the index of a model that has several. */
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "ckpt/weights.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"

/* In place of a file's first bytes: its header is its first line, and its checksums are right. */
#define UNKNOWN_LENGTH "????????"
#define CHECKSUMS_START "\"" SAFETENSORS_CHECKSUMS_KEY "\":\""

static void mend(struct buffer *file)
{
    char *header = file->data + sizeof(uint64_t);
    uint64_t length = strcspn(header, "\n");
    char *data = header + length + (header[length] == '\n');
    char *seal = memmem(header, length, CHECKSUMS_START, strlen(CHECKSUMS_START));
    char checksum[CHECKSUM_DIGITS + 1];

    length = (uint64_t)(data - header);
    memcpy(file->data, &length, sizeof length);
    if (seal == NULL || data - seal < (int64_t)strlen(CHECKSUMS_START) + 2L * CHECKSUM_DIGITS)
        return;

    seal += strlen(CHECKSUMS_START);
    checksum_format(checksum, data, (size_t)(file->data + file->size - data));
    memcpy(seal + CHECKSUM_DIGITS, checksum, CHECKSUM_DIGITS);
    checksum_seal(seal, file->data, (size_t)(data - file->data));
}

static int mend_file(void *context, const char *path, const struct stat *status,
                     struct pt_error *err)
{
    struct buffer file = {0};

    (void)context;
    (void)status;
    (void)err;
    if (read_if_present(path, &file) && text_starts_with(buffer_text(&file), UNKNOWN_LENGTH)) {
        mend(&file);
        expect(write_if_possible(path, file.data, file.size));
    }
    buffer_free(&file);
    return 0;
}

static void check_copy(const struct safetensors_entry *entry, const struct buffer *values)
{
    const char *path = WRITTEN "/" WEIGHTS_FILE;
    struct span all = {0, shape_elements(&entry->shape)};
    struct buffer again = {0};
    struct pt_error err;
    struct safetensors_writer *writer = safetensors_writer_create(path, entry, 1, &err);

    expect_made(writer);
    expect_ok(safetensors_append(writer, (const float *)values->data, all.count, &err));
    expect_ok(safetensors_finish(writer, &err));
    safetensors_writer_destroy(writer);

    struct safetensors *file = safetensors_open(path, &err);

    expect_made(file);
    expect_ok(safetensors_verify(file, NULL, &err));
    expect_ok(safetensors_read(file, entry->name, &entry->shape, all,
                               buffer_extend(&again, values->size), &err));
    expect(buffers_equal(values, &again));
    safetensors_close(file);
    buffer_free(&again);
}

static bool read_tensor(const struct weights *weights, size_t index)
{
    const struct safetensors_entry *entry = weights_at(weights, index);
    int64_t count = shape_elements(&entry->shape);
    struct span read = {0, smaller(count, 4096)}; /* an unknown type may claim any shape */
    struct buffer values = {0};
    struct pt_error err;
    float *room = buffer_extend(&values, (size_t)read.count * sizeof(float));
    bool is_read = weights_read(weights, entry->name, &entry->shape, read, room, &err) == 0 ||
                   rejected(&err, GIVEN "/");

    expect(weights_find(weights, entry->name) != NULL);
    if (is_read && index == 0 && read.count == count)
        check_copy(entry, &values);
    buffer_free(&values);
    return is_read;
}

static void verify(const char *path)
{
    struct pt_error err;
    struct safetensors *file = safetensors_open(path, &err);

    if (file == NULL || safetensors_verify(file, NULL, &err) < 0)
        rejected(&err, path);
    safetensors_close(file);
}

static bool run(void)
{
    struct pt_error err;

    expect_ok(folder_walk(GIVEN, mend_file, NULL, &err));
    verify(GIVEN "/" WEIGHTS_FILE);

    struct weights *weights = weights_open(GIVEN, &err);
    bool is_taken = true;

    if (weights == NULL)
        return rejected(&err, GIVEN);

    for (size_t i = 0; i < weights_file_count(weights); i++)
        expect(strstr(weights_file_at(weights, i), "/../") == NULL);
    for (size_t i = 0; i < weights_count(weights); i++)
        is_taken &= read_tensor(weights, i);
    weights_close(weights);
    return is_taken;
}

const struct target safetensors_target = {.name = "safetensors", .run = run};
