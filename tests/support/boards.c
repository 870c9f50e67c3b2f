#include "tests/support/boards.h"

#include <glob.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/crc32c.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/support/test.h"

/* A scalar as a line of text. %a keeps every bit. */
#define SCALAR_FORMAT "%" PRId64 " %s%s %a\n"

static struct pt_error err;

struct bytes {
    const char *data;
    size_t size;
};

/* What the records of a file have given so far. */
struct reading {
    const char *folder;
    struct buffer steps;
    struct buffer validations;
    size_t picture_count;
    int64_t picture_step;
};

/* Plain tests, since an assertion that holds costs Check a system call. */
static struct bytes take(struct bytes *rest, size_t size)
{
    struct bytes part = {rest->data, size};

    if (size > rest->size)
        ck_abort_msg("an event is cut short");
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return part;
}

static uint64_t take_varint(struct bytes *rest)
{
    uint64_t number = 0;

    for (int shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t)*take(rest, 1).data;

        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
}

/* Moves past the next field of that number, and returns its content, which is empty without one. */
static struct bytes take_field(struct bytes *rest, uint64_t number)
{
    while (rest->size > 0) {
        uint64_t key = take_varint(rest);
        struct bytes content = *rest;

        if (key % 8 == 0)
            take_varint(rest);
        else
            content = take(rest, key % 8 == 2 ? take_varint(rest) : key % 8 == 1 ? 8 : 4);
        if (key / 8 == number)
            return content;
    }
    return (struct bytes){"", 0};
}

static struct bytes field(struct bytes message, uint64_t number)
{
    return take_field(&message, number);
}

static struct bytes take_checked(struct bytes *rest, size_t size)
{
    struct bytes part = take(rest, size);
    uint32_t crc = crc32c(part.data, size);
    uint32_t masked = (crc >> 15 | crc << 17) + 0xa282ead8U;

    if (memcmp(take(rest, sizeof masked).data, &masked, sizeof masked) != 0)
        ck_abort_msg("an event has the wrong CRC");
    return part;
}

static void read_picture(struct reading *reading, int64_t step, struct bytes png)
{
    char path[PATH_MAX];
    size_t size;

    assert_ok(path_format(path, &err, "%s/pictures/step-%" PRId64 ".png", reading->folder, step));

    char *saved = test_read_file(path, &size);

    ck_assert_int_gt(step, reading->picture_step);
    ck_assert(png.size == size && memcmp(png.data, saved, size) == 0);
    reading->picture_step = step;
    reading->picture_count++;
    free(saved);
}

static void read_value(struct reading *reading, int64_t step, struct bytes value)
{
    struct bytes tag = field(value, 1);
    struct bytes scalar = field(value, 2);
    char *name = strndup(tag.data, tag.size);
    float number;

    if (strcmp(name, "pictures/samples") == 0) {
        read_picture(reading, step, field(field(value, 4), 4));
    } else {
        bool validates = text_starts_with(name, "validation/");

        memcpy(&number, take(&scalar, sizeof number).data, sizeof number);
        buffer_print(validates ? &reading->validations : &reading->steps, SCALAR_FORMAT, step, "",
                     name, number);
    }
    free(name);
}

static void read_event(struct reading *reading, struct bytes event)
{
    struct bytes step_field = field(event, 2);
    struct bytes summary = field(event, 5);
    int64_t step = step_field.size > 0 ? (int64_t)take_varint(&step_field) : 0;

    while (summary.size > 0)
        read_value(reading, step, take_field(&summary, 1));
}

static void list_scalars(struct buffer *list, const char *group, const cJSON *line)
{
    int64_t step = (int64_t)line->child->valuedouble;

    for (const cJSON *item = line->child->next; item != NULL; item = item->next) {
        double number = cJSON_IsBool(item) ? cJSON_IsTrue(item) : item->valuedouble;

        if (!cJSON_IsString(item))
            buffer_print(list, SCALAR_FORMAT, step, group, item->string,
                         cJSON_IsNull(item) ? NAN : (float)number);
    }
}

/* Frees actual. */
static void assert_journal_is(const char *folder, const char *name, const char *group,
                              struct buffer *actual)
{
    struct buffer expected = {0};
    char path[PATH_MAX];

    assert_ok(path_format(path, &err, "%s/%s", folder, name));

    char *text = path_exists(path) ? test_read_file(path, NULL) : strdup("");
    char *rest = NULL;

    for (char *line = strtok_r(text, "\n", &rest); line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        cJSON *parsed = cJSON_Parse(line);

        list_scalars(&expected, group, parsed);
        cJSON_Delete(parsed);
    }

    ck_assert_msg(strcmp(buffer_text(&expected), buffer_text(actual)) == 0,
                  "%s has\n%.1500s\nand the board\n%.1500s", name, buffer_text(&expected),
                  buffer_text(actual));
    free(text);
    buffer_free(&expected);
    buffer_free(actual);
}

static glob_t find_files(const char *folder, const char *pattern)
{
    char path[PATH_MAX];
    glob_t found = {0};

    assert_ok(path_format(path, &err, "%s/%s", folder, pattern));
    glob(path, 0, NULL, &found);
    return found;
}

void find_event_file(char path[PATH_MAX], const char *folder)
{
    glob_t files = find_files(folder, "*tfevents*");

    ck_assert_uint_gt(files.gl_pathc, 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat status;

        ck_assert_int_eq(stat(files.gl_pathv[i], &status), 0);
        ck_assert_int_eq(status.st_size > 0, i + 1 == files.gl_pathc);
    }

    assert_ok(path_format(path, &err, "%s", files.gl_pathv[files.gl_pathc - 1]));
    globfree(&files);
}

void assert_board_agrees(const char *folder)
{
    struct reading reading = {.folder = folder};
    glob_t pictures = find_files(folder, "pictures/*.png");
    char path[PATH_MAX];
    size_t size;

    find_event_file(path, folder);

    char *content = test_read_file(path, &size);

    for (struct bytes rest = {content, size}; rest.size > 0;) {
        uint64_t length;

        memcpy(&length, take_checked(&rest, sizeof length).data, sizeof length);
        read_event(&reading, take_checked(&rest, length));
    }

    assert_journal_is(folder, "metrics.jsonl", "", &reading.steps);
    assert_journal_is(folder, "validation.jsonl", "validation/", &reading.validations);
    ck_assert_uint_eq(reading.picture_count, pictures.gl_pathc);
    globfree(&pictures);
    free(content);
}
