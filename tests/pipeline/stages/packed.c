#include "tests/pipeline/stages/packed.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "image/decode.h"
#include "image/encode.h"
#include "shard/manifest.h"
#include "shard/set.h"
#include "tests/support/test.h"

static struct buffer encode_picture(int grey)
{
    struct pt_error err;
    struct buffer file = {0};
    uint8_t bytes[4 * 6];
    struct image image = {4, 6, 1, IMAGE_BYTES, .bytes = bytes};

    memset(bytes, grey, sizeof bytes);
    assert_ok(image_encode_png(&image, &file, &err));
    return file;
}

void write_picture(const char *path, int grey)
{
    struct buffer file = encode_picture(grey);

    test_write_bytes(path, file.data, file.size);
    buffer_free(&file);
}

void write_array(const char *path, const char *description, const char *shape, const void *values,
                 size_t size)
{
    struct buffer file = {0};

    buffer_append(&file, "\x93NUMPY\x01\x00\x76\x00", 10);
    buffer_print(&file, "{'descr': %s, 'shape': (%s), }", description, shape);
    buffer_print(&file, "%*s\n", (int)(127 - file.size), "");
    buffer_append(&file, values, size);
    test_write_bytes(path, file.data, file.size);
    buffer_free(&file);
}

static void add_member(struct archive *archive, const struct test_member *member)
{
    struct pt_error err;
    struct archive_entry *entry = archive_entry_new();
    struct buffer content = member->text == NULL && member->link == NULL && member->file == NULL
                                ? encode_picture(member->grey)
                                : (struct buffer){0};

    if (member->text != NULL)
        buffer_print(&content, "%s", member->text);
    if (member->file != NULL)
        assert_ok(file_read(member->file, SIZE_MAX, &content, &err));

    archive_entry_set_pathname(entry, member->name);
    if (member->is_symbolic)
        archive_entry_set_symlink(entry, member->link);
    else
        archive_entry_set_hardlink(entry, member->link);
    archive_entry_set_mode(entry, (member->is_symbolic ? AE_IFLNK : AE_IFREG) | 0644);
    archive_entry_set_size(entry, (la_int64_t)content.size);
    ck_assert_int_eq(archive_write_header(archive, entry), ARCHIVE_OK);
    ck_assert_int_eq(archive_write_data(archive, content.data, content.size), content.size);

    archive_entry_free(entry);
    buffer_free(&content);
}

void write_archive(const char *path, const struct test_member *members)
{
    struct archive *archive = archive_write_new();

    /* Names beyond ASCII are to be marked as UTF-8, and then read in the plain locale. */
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    test_write_text(path, "");
    ck_assert_int_eq(archive_write_set_format_filter_by_ext(archive, path), ARCHIVE_OK);
    ck_assert_int_eq(archive_write_open_filename(archive, path), ARCHIVE_OK);

    for (; members->name != NULL; members++)
        add_member(archive, members);

    ck_assert_int_eq(archive_write_free(archive), ARCHIVE_OK);
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C"));
}

void run_pack(const char *options, const char *output, int ranks)
{
    run_stage(&pack_images_stage, options, output, ranks);
}

void assert_not_packed(const char *options, const char *message)
{
    struct pt_error err;

    assert_ok(path_remove("out", &err));
    assert_refused(&pack_images_stage, options, message);
}

static struct shard_set *open_split(const char *folder, const char *split)
{
    struct pt_error err;
    struct shard_set *set = shard_set_open(folder, split, &err);

    assert_made(set);
    return set;
}

static struct image decode_sample(struct shard_set *set, int64_t sample)
{
    struct pt_error err;
    struct buffer file = {0};
    struct image image = {0};

    assert_ok(shard_set_read(set, sample, shard_set_field(set, "image", &err), &file, &err));
    assert_ok(image_decode(file.data, file.size, NULL, &image, &err));
    buffer_free(&file);
    return image;
}

struct image read_packed(const char *folder, const char *split, int64_t sample)
{
    struct shard_set *set = open_split(folder, split);
    struct image image = decode_sample(set, sample);

    shard_set_close(set);
    return image;
}

#define MOST_LISTED 64
#define ITEM_SIZE 16

static void describe_sample(struct shard_set *set, int64_t sample, char item[ITEM_SIZE])
{
    struct pt_error err;
    struct buffer class = {0};
    struct image image = decode_sample(set, sample);
    int field = shard_set_field(set, "class", &err);

    if (field >= 0) {
        buffer_print(&class, ":");
        assert_ok(shard_set_read(set, sample, field, &class, &err));
    }

    snprintf(item, ITEM_SIZE, "%d%s",
             image.type == IMAGE_BYTES ? image.bytes[0] : (int)image.floats[0],
             buffer_text(&class));
    buffer_free(&class);
    image_free(&image);
}

static int compare_items(const void *first, const void *second)
{
    return strverscmp(first, second);
}

const char *list_packed(const char *folder, const char *split)
{
    static char listed[MOST_LISTED * ITEM_SIZE];
    char items[MOST_LISTED][ITEM_SIZE];
    struct shard_set *set = open_split(folder, split);
    int64_t count = shard_set_samples(set);
    char *end = listed;

    ck_assert_int_le(count, MOST_LISTED);
    for (int64_t sample = 0; sample < count; sample++)
        describe_sample(set, sample, items[sample]);
    qsort(items, (size_t)count, sizeof *items, compare_items);

    for (int64_t i = 0; i < count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? " " : ""), items[i]);

    shard_set_close(set);
    return listed;
}

double packed_attribute(const char *folder, const char *path)
{
    struct pt_error err;
    cJSON *manifest = manifest_load(folder, &err);

    assert_made(manifest);

    const cJSON *found = options_find(manifest_attributes(manifest), path);
    double value = cJSON_IsTrue(found) ? 1 : cJSON_GetNumberValue(found);

    cJSON_Delete(manifest);
    return value;
}
