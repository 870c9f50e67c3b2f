/* The header of an .npy file is a Python literal, such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "image/npy.h"

#define MAGIC "\x93NUMPY"
#define SAVE_AGAIN "save it again with numpy.save"

enum {
    MAGIC_BYTES = 6,
    VERSION_BYTES = 2,
    ALIGNMENT = 64,
};

/* Far beyond any disk, and far below where sums of offsets overflow. */
#define MOST_DATA_BYTES ((int64_t)1 << 60)

static int reject_damage(struct pt_error *err)
{
    return pt_reject(err, "the .npy header is damaged; " SAVE_AGAIN);
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* What follows the key and its colon, or "". */
static const char *find_value(const char *text, const char *key)
{
    const char *found = strstr(text, key);

    if (found == NULL || found[strlen(key)] == '\0')
        return "";

    const char *colon = skip_blanks(found + strlen(key) + 1);

    return *colon == ':' ? skip_blanks(colon + 1) : "";
}

static bool is_known_type(char kind, int bytes)
{
    bool is_wide = bytes == 2 || bytes == 4 || bytes == 8;

    if (kind == 'u' || kind == 'i')
        return bytes == 1 || is_wide;
    return kind == 'f' ? is_wide : kind == 'b' && bytes == 1;
}

static int parse_type(const char *text, struct npy_header *header, struct pt_error *err)
{
    if (*text == '[')
        return pt_reject(err, "the array holds records; save one of their fields on its own");
    if (*text != '\'' && *text != '"')
        return reject_damage(err);

    const char *name = text + 1;
    int length = (int)strcspn(name, "'\"");

    if (length != 3 || strchr("<>|=", name[0]) == NULL || !is_known_type(name[1], name[2] - '0'))
        return pt_reject(err,
                         "the array's type is '%.*s', not plain numbers; convert it with "
                         "astype('float32')",
                         (int)smaller(length, 20), name);

    header->big_endian = name[0] == '>';
    header->kind = name[1];
    header->item_bytes = name[2] - '0';
    return 0;
}

static int parse_order(const char *text, struct npy_header *header, struct pt_error *err)
{
    header->fortran_order = strncmp(text, "True", 4) == 0;
    return header->fortran_order || strncmp(text, "False", 5) == 0 ? 0 : reject_damage(err);
}

static int parse_shape(const char *text, struct npy_header *header, struct pt_error *err)
{
    if (*text != '(')
        return reject_damage(err);

    for (text = skip_blanks(text + 1); *text != ')';) {
        char *end = NULL;

        if (!isdigit((unsigned char)*text))
            return reject_damage(err);
        if (header->dimensions == NPY_MOST_DIMENSIONS)
            return pt_reject(err, "the array has more than %d dimensions; reshape it",
                             NPY_MOST_DIMENSIONS);

        header->shape[header->dimensions++] = strtoll(text, &end, 10);

        /* Python 2 wrote long integers as 3L. */
        text = skip_blanks(end + (*end == 'L'));
        text = skip_blanks(text + (*text == ','));
    }
    return 0;
}

static int count_bytes(struct npy_header *header, struct pt_error *err)
{
    int64_t bytes = header->item_bytes;
    bool is_empty = false;

    for (int i = 0; i < header->dimensions; i++) {
        if (header->shape[i] > MOST_DATA_BYTES / bytes)
            return reject_damage(err);

        bytes *= larger(header->shape[i], 1);
        is_empty = is_empty || header->shape[i] == 0;
    }

    header->data_bytes = is_empty ? 0 : bytes;
    return 0;
}

/* Copies the literal, and notes where the values start. */
static int find_literal(const uint8_t *data, size_t size, char text[NPY_MOST_HEADER_BYTES],
                        struct npy_header *header, struct pt_error *err)
{
    size_t start = MAGIC_BYTES + VERSION_BYTES;
    size_t length = 0;

    if (size < MAGIC_BYTES || memcmp(data, MAGIC, MAGIC_BYTES) != 0)
        return pt_reject(err, "is not an .npy file; " SAVE_AGAIN);
    if (size < start + 4)
        return pt_reject(err, "the .npy header is cut short; " SAVE_AGAIN);

    int version = data[MAGIC_BYTES];

    if (version < 1 || version > 3)
        return pt_reject(err, "the .npy format has version %d, not 1 to 3; " SAVE_AGAIN, version);

    for (int i = 0; i < (version == 1 ? 2 : 4); i++)
        length |= (size_t)data[start++] << 8 * i;

    if (start + length > NPY_MOST_HEADER_BYTES)
        return reject_damage(err);
    if (start + length > size)
        return pt_reject(err, "the .npy header is cut short; " SAVE_AGAIN);

    memcpy(text, data + start, length);
    text[length] = '\0';
    header->data_offset = (int64_t)(start + length);
    return 0;
}

int npy_parse_header(const void *data, size_t size, struct npy_header *header, struct pt_error *err)
{
    char text[NPY_MOST_HEADER_BYTES];

    *header = (struct npy_header){0};
    if (find_literal(data, size, text, header, err) < 0 ||
        parse_type(find_value(text, "descr"), header, err) < 0 ||
        parse_order(find_value(text, "fortran_order"), header, err) < 0 ||
        parse_shape(find_value(text, "shape"), header, err) < 0)
        return -1;
    return count_bytes(header, err);
}

void npy_print_header(struct buffer *out, enum image_type type, const int64_t *shape,
                      int dimensions)
{
    size_t start = out->size;
    size_t length_at = start + MAGIC_BYTES + VERSION_BYTES;

    buffer_append(out, MAGIC "\1\0\0\0", MAGIC_BYTES + VERSION_BYTES + 2);
    buffer_print(out, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                 type == IMAGE_BYTES ? "|u1" : "<f4");
    for (int i = 0; i < dimensions; i++)
        buffer_print(out, "%s%" PRId64, i > 0 ? ", " : "", shape[i]);
    buffer_print(out, "%s), }", dimensions == 1 ? "," : "");
    buffer_print(out, "%*s\n", (int)(ALIGNMENT - 1 - (out->size - start) % ALIGNMENT), "");

    if (!out->failed) {
        uint16_t length = (uint16_t)(out->size - length_at - sizeof length);

        memcpy(out->data + length_at, &length, sizeof length);
    }
}
