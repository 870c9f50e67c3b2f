/* The part of ckpt/safetensors.h that reads. Nothing in a header is trusted. */
#include "ckpt/safetensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/fp16.h"
#include "base/memory.h"
#include "base/text.h"

/* The format's own limit. */
enum {
    LARGEST_HEADER_BYTES = 100000000
};

/* A type that can be read. */
struct float_type {
    const char *name;
    int64_t bytes;
    float (*widen)(uint16_t half); /* NULL for fp32 itself */
};

struct stored_tensor {
    struct safetensors_entry entry;
    const char *type;
    int64_t begin; /* in bytes, from the start of the data */
    int64_t end;
};

struct safetensors {
    char path[PATH_MAX];
    int descriptor;
    int64_t data_offset;
    int64_t data_bytes;
    cJSON *header; /* holds the names and types */
    struct stored_tensor *tensors;
    size_t count;
};

static int read_header(struct safetensors *file, int64_t file_bytes, struct pt_error *err)
{
    uint64_t length;

    if (file_read_at(file->descriptor, file->path, &length, sizeof length, 0, err) < 0)
        return -1;
    if (length > LARGEST_HEADER_BYTES)
        return pt_reject(err, "%s: is not a safetensors file, or its start is damaged", file->path);

    file->data_offset = (int64_t)(sizeof length + length);
    file->data_bytes = file_bytes - file->data_offset;
    if (file->data_bytes < 0)
        return pt_reject(err, "%s: is cut short inside its header; fetch or make it again",
                         file->path);

    char *text = memory_allocate(length, 1, err);

    if (text != NULL &&
        file_read_at(file->descriptor, file->path, text, length, sizeof length, err) == 0) {
        file->header = json_parse(text, length, "header", err);
        if (file->header == NULL)
            pt_wrap(err, "%s", file->path);
    }

    free(text);
    return file->header != NULL ? 0 : -1;
}

static int load_offsets(const cJSON *description, struct stored_tensor *tensor,
                        struct pt_error *err)
{
    const cJSON *offsets = json_get_array(description, "data_offsets", err);

    if (cJSON_GetArraySize(offsets) != 2 ||
        json_to_integer(cJSON_GetArrayItem(offsets, 0), 0, INT64_MAX, &tensor->begin, err) < 0 ||
        json_to_integer(cJSON_GetArrayItem(offsets, 1), tensor->begin, INT64_MAX, &tensor->end,
                        err) < 0)
        return pt_reject(err, "'data_offsets' must be two rising integers");
    return 0;
}

static float widen_bf16(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

/* NULL for any other type. */
static const struct float_type *find_float_type(const char *name)
{
    static const struct float_type types[] = {
        {"F32", 4, NULL},
        {"F16", 2, fp16_to_float},
        {"BF16", 2, widen_bf16},
    };

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    }
    return NULL;
}

static int load_tensor(const cJSON *description, struct stored_tensor *tensor, struct pt_error *err)
{
    tensor->entry.name = description->string;
    tensor->type = json_get_string(description, "dtype", err);

    if (tensor->type == NULL || shape_load(description, &tensor->entry.shape, err) < 0 ||
        load_offsets(description, tensor, err) < 0)
        return -1;

    const struct float_type *type = find_float_type(tensor->type);

    if (type == NULL)
        return 0;

    int64_t needed = shape_elements(&tensor->entry.shape) * type->bytes;

    if (tensor->end - tensor->begin != needed)
        return pt_reject(err, "has %" PRId64 " bytes, but its shape needs %" PRId64,
                         tensor->end - tensor->begin, needed);
    return 0;
}

static int load_tensors(struct safetensors *file, struct pt_error *err)
{
    const cJSON *description;

    if (!cJSON_IsObject(file->header))
        return pt_reject(err, "is not a safetensors file: its header is no JSON object");

    file->tensors =
        memory_allocate((size_t)cJSON_GetArraySize(file->header), sizeof *file->tensors, err);
    if (file->tensors == NULL)
        return -1;

    cJSON_ArrayForEach(description, file->header) {
        if (strcmp(description->string, "__metadata__") == 0)
            continue;
        if (load_tensor(description, &file->tensors[file->count++], err) < 0)
            return pt_wrap(err, "tensor '%s'", description->string);
    }
    return 0;
}

static int compare_places(const void *left, const void *right)
{
    const struct stored_tensor *a = left;
    const struct stored_tensor *b = right;
    int64_t order = a->begin != b->begin ? a->begin - b->begin : a->end - b->end;

    return (order > 0) - (order < 0);
}

/* The format has the tensors fill the rest of the file exactly. */
static int check_layout(struct safetensors *file, struct pt_error *err)
{
    int64_t end = 0;

    qsort(file->tensors, file->count, sizeof *file->tensors, compare_places);
    for (size_t i = 0; i < file->count; i++) {
        if (file->tensors[i].begin != end)
            return pt_reject(err, "tensor '%s' does not start where the one before it ends",
                             file->tensors[i].entry.name);
        end = file->tensors[i].end;
    }

    if (end != file->data_bytes)
        return pt_reject(
            err, "is %s: it has %" PRId64 " bytes of data, not %" PRId64 "; fetch or make it again",
            end > file->data_bytes ? "cut short" : "too long", file->data_bytes, end);
    return 0;
}

static int load(struct safetensors *file, const char *path, struct pt_error *err)
{
    int64_t file_bytes;

    file->descriptor = file_open(path, &file_bytes, err);
    if (file->descriptor < 0 || path_format(file->path, err, "%s", path) < 0 ||
        read_header(file, file_bytes, err) < 0)
        return -1;

    if (load_tensors(file, err) < 0 || check_layout(file, err) < 0)
        return pt_wrap(err, "%s", path);
    return 0;
}

struct safetensors *safetensors_open(const char *path, struct pt_error *err)
{
    struct safetensors *file = memory_allocate(1, sizeof *file, err);

    if (file != NULL && load(file, path, err) < 0) {
        safetensors_close(file);
        return NULL;
    }
    return file;
}

void safetensors_close(struct safetensors *file)
{
    if (file == NULL)
        return;

    if (file->descriptor >= 0)
        close(file->descriptor);
    cJSON_Delete(file->header);
    free(file->tensors);
    free(file);
}

static int refuse_checksums(const struct safetensors *file, struct pt_error *err)
{
    return pt_reject(err, "%s: is damaged: the header, at offset 0, has the wrong checksums",
                     file->path);
}

/* In every version, the first of the checksums seals the header. */
static int verify_header(const struct safetensors *file, const char *checksums,
                         struct pt_error *err)
{
    size_t size = (size_t)file->data_offset;
    char *header = memory_allocate(size, 1, err);

    if (header == NULL || file_read_at(file->descriptor, file->path, header, size, 0, err) < 0) {
        free(header);
        return -1;
    }

    char *seal = memmem(header, size, checksums, strlen(checksums));
    int result = seal != NULL && strlen(checksums) >= CHECKSUM_DIGITS
                     ? checksum_check_seal(seal, header, size, file->path, err)
                     : refuse_checksums(file, err);

    free(header);
    return result;
}

/* NULL if there are none. */
static const char *find_checksums(const struct safetensors *file, int64_t *version)
{
    const cJSON *metadata = json_member(file->header, "__metadata__");
    const cJSON *item;

    cJSON_ArrayForEach(item, metadata) {
        if (item->string != NULL && text_starts_with(item->string, SAFETENSORS_CHECKSUMS_STEM) &&
            text_to_integer(item->string + strlen(SAFETENSORS_CHECKSUMS_STEM), 1, INT_MAX, version))
            return cJSON_GetStringValue(item);
    }
    return NULL;
}

int safetensors_verify(const struct safetensors *file, struct reporter *reporter,
                       struct pt_error *err)
{
    int64_t version = 0;
    const char *checksums = find_checksums(file, &version);
    struct span data = {file->data_offset, file->data_bytes};

    if (checksums == NULL)
        return pt_reject(err,
                         "%s: cannot be verified: it has no checksums, so ptflow did not export "
                         "it, or its header is damaged",
                         file->path);
    if (verify_header(file, checksums, err) < 0)
        return -1;
    if (pt_check_version("ptflow checksums", version, 1, err) < 0)
        return pt_wrap(err, "%s", file->path);
    if (strlen(checksums) !=
        CHECKSUM_DIGITS + checksum_list_digits(data.count, SAFETENSORS_BLOCK_BYTES))
        return refuse_checksums(file, err);
    return checksum_list_verify(checksums + CHECKSUM_DIGITS, SAFETENSORS_BLOCK_BYTES, file->path,
                                data, reporter, err);
}

size_t safetensors_count(const struct safetensors *file)
{
    return file->count;
}

const struct safetensors_entry *safetensors_at(const struct safetensors *file, size_t index)
{
    return &file->tensors[index].entry;
}

static const struct stored_tensor *find_tensor(const struct safetensors *file, const char *name)
{
    for (size_t i = 0; i < file->count; i++) {
        if (strcmp(file->tensors[i].entry.name, name) == 0)
            return &file->tensors[i];
    }
    return NULL;
}

const struct safetensors_entry *safetensors_find(const struct safetensors *file, const char *name)
{
    const struct stored_tensor *tensor = find_tensor(file, name);

    return tensor != NULL ? &tensor->entry : NULL;
}

/* The halves lie packed at the start of values. Going backwards overwrites none that is unread. */
static void widen_in_place(const struct float_type *type, float *values, int64_t count)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        uint16_t half;

        memcpy(&half, (const char *)values + i * type->bytes, sizeof half);
        values[i] = type->widen(half);
    }
}

int safetensors_read(const struct safetensors *file, const char *name, const struct shape *shape,
                     struct span elements, float *values, struct pt_error *err)
{
    const struct stored_tensor *tensor = find_tensor(file, name);

    if (tensor == NULL)
        return pt_reject(err, "%s: has no tensor '%s'", file->path, name);

    const struct float_type *type = find_float_type(tensor->type);

    if (type == NULL)
        return pt_reject(err, "%s: tensor '%s': has the type %s; convert it to F32, F16 or BF16",
                         file->path, name, tensor->type);
    if (shape_check_equal(&tensor->entry.shape, shape, err) < 0 ||
        shape_check_span(shape, elements, err) < 0)
        return pt_wrap(err, "%s: tensor '%s'", file->path, name);

    int64_t offset = file->data_offset + tensor->begin + elements.first * type->bytes;

    if (file_read_at(file->descriptor, file->path, values, (size_t)(elements.count * type->bytes),
                     offset, err) < 0)
        return -1;
    if (type->widen != NULL)
        widen_in_place(type, values, elements.count);
    return 0;
}
