#include "tests/fuzz/expect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/output.h"
#include "base/text.h"

static struct buffer *collected;

void expectation_failed(const char *file, int line, const char *what, const char *detail)
{
    struct buffer shown = {0};

    text_append_printable(&shown, detail, strlen(detail));
    fprintf(stderr, "%s:%d: expected %s\n%s\n", file, line, what, buffer_text(&shown));
    abort();
}

bool rejected(const struct pt_error *err, const char *file)
{
    expect_that(err->kind != PT_FAULT, err->text);
    expect_that(strstr(err->text, file) != NULL, err->text);
    if (collected != NULL)
        buffer_print(collected, "%s\n", err->text);
    return false;
}

void rejections_collect(struct buffer *messages)
{
    collected = messages;
}

bool is_utf8(const char *text, size_t size)
{
    uint32_t code;

    for (size_t place = 0, length; place < size; place += length) {
        length = text_decode(text + place, size - place, &code);
        if (length == 0)
            return false;
    }
    return true;
}

bool buffers_equal(const struct buffer *first, const struct buffer *second)
{
    return first->size == second->size &&
           memcmp(buffer_text(first), buffer_text(second), first->size) == 0;
}

bool read_if_present(const char *path, struct buffer *content)
{
    struct pt_error ignored;

    return file_read(path, INT32_MAX, content, &ignored) == 0;
}

bool write_if_possible(const char *path, const void *data, size_t size)
{
    struct pt_error ignored;
    char folder[PATH_MAX];

    path_parent(folder, path);
    return folder_create_unsynced(folder, &ignored) == 0 &&
           output_save_unsynced(path, data, size, &ignored) == 0;
}
