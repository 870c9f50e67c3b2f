#include "ckpt/weights.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "ckpt/weights_foreign.h"

struct weights_file {
    char path[PATH_MAX];
    struct safetensors *content; /* NULL for the index */
};

struct weights_tensor {
    const struct safetensors_entry *entry;
    size_t file;
};

struct weights {
    struct buffer files;   /* of struct weights_file; an index comes first */
    struct buffer tensors; /* of struct weights_tensor */
};

static const struct weights_file *file_at(const struct weights *weights, size_t index)
{
    return (const struct weights_file *)weights->files.data + index;
}

static const struct weights_tensor *tensor_at(const struct weights *weights, size_t index)
{
    return (const struct weights_tensor *)weights->tensors.data + index;
}

/* The result lasts until the next call. */
static struct weights_file *add_file(struct weights *weights, const char *path,
                                     struct pt_error *err)
{
    struct weights_file *file = buffer_extend(&weights->files, sizeof *file);

    if (file == NULL) {
        buffer_check(&weights->files, err);
        return NULL;
    }
    file->content = NULL;
    return path_format(file->path, err, "%s", path) < 0 ? NULL : file;
}

/* Finds the file's number, and opens it if it is new. */
static int open_file(struct weights *weights, const char *path, size_t *index, struct pt_error *err)
{
    for (*index = 0; *index < weights_file_count(weights); ++*index) {
        const struct weights_file *known = file_at(weights, *index);

        if (known->content != NULL && strcmp(known->path, path) == 0)
            return 0;
    }

    struct weights_file *file = add_file(weights, path, err);

    if (file == NULL || weights_refuse_foreign_file(path, err) < 0)
        return -1;
    file->content = safetensors_open(path, err);
    return file->content != NULL ? 0 : -1;
}

static int open_single(struct weights *weights, const char *path, struct pt_error *err)
{
    struct weights_tensor tensor;

    if (open_file(weights, path, &tensor.file, err) < 0)
        return -1;

    const struct safetensors *content = file_at(weights, tensor.file)->content;

    for (size_t i = 0; i < safetensors_count(content); i++) {
        tensor.entry = safetensors_at(content, i);
        buffer_append(&weights->tensors, &tensor, sizeof tensor);
    }
    return buffer_check(&weights->tensors, err);
}

static int check_places(const cJSON *places, struct pt_error *err)
{
    const cJSON *place;

    if (!cJSON_IsObject(places) || places->child == NULL)
        return pt_reject(err, "is no index of weights: it has no 'weight_map' that names a tensor");

    cJSON_ArrayForEach(place, places) {
        const char *name = cJSON_GetStringValue(place);

        if (name == NULL || name[0] == '\0' || name[0] == '.' || strchr(name, '/') != NULL)
            return pt_reject(err, "tensor '%s': its shard must be a file beside the index",
                             place->string);
    }
    return 0;
}

cJSON *weights_load_index(const char *path, struct pt_error *err)
{
    cJSON *index = json_load(path, err);
    cJSON *places = json_member(index, "weight_map");

    if (index == NULL)
        return NULL;

    if (check_places(places, err) == 0) {
        cJSON_DetachItemViaPointer(index, places);
    } else {
        pt_wrap(err, "%s", path);
        places = NULL;
    }
    cJSON_Delete(index);
    return places;
}

static int add_placed_tensor(struct weights *weights, const char *folder, const cJSON *place,
                             struct pt_error *err)
{
    struct weights_tensor tensor;
    char path[PATH_MAX];

    if (path_format(path, err, "%s/%s", folder, place->valuestring) < 0 ||
        open_file(weights, path, &tensor.file, err) < 0)
        return -1;

    tensor.entry = safetensors_find(file_at(weights, tensor.file)->content, place->string);
    if (tensor.entry == NULL)
        return pt_reject(err, "%s: lacks the tensor '%s'; fetch the index and its shards again",
                         path, place->string);

    buffer_append(&weights->tensors, &tensor, sizeof tensor);
    return buffer_check(&weights->tensors, err);
}

/* The index says which tensors there are. Links are not resolved: in the hub's cache they lead to
 * files that are named by their checksums. */
static int open_sharded(struct weights *weights, const char *path, struct pt_error *err)
{
    cJSON *places = add_file(weights, path, err) != NULL ? weights_load_index(path, err) : NULL;
    char folder[PATH_MAX];
    int result = 0;

    if (places == NULL)
        return -1;

    path_parent(folder, path);
    for (const cJSON *place = places->child; place != NULL && result == 0; place = place->next)
        result = add_placed_tensor(weights, folder, place, err);

    cJSON_Delete(places);
    return result < 0 ? pt_wrap(err, "a shard of %s", path_name(path)) : 0;
}

static int open_folder(struct weights *weights, const char *folder, struct pt_error *err)
{
    char single[PATH_MAX];
    char index[PATH_MAX];

    if (path_format(single, err, "%s/" WEIGHTS_FILE, folder) < 0 ||
        path_format(index, err, "%s/" WEIGHTS_INDEX_FILE, folder) < 0)
        return -1;

    if (path_is_taken(single))
        return open_single(weights, single, err);
    if (path_is_taken(index))
        return open_sharded(weights, index, err);
    return weights_refuse_folder(folder, err);
}

static int open_path(struct weights *weights, const char *path, struct pt_error *err)
{
    if (path_is_folder(path))
        return open_folder(weights, path, err);
    if (text_ends_with(path, ".json"))
        return open_sharded(weights, path, err);
    return open_single(weights, path, err);
}

struct weights *weights_open(const char *path, struct pt_error *err)
{
    struct weights *weights = memory_allocate(1, sizeof *weights, err);

    if (weights != NULL && open_path(weights, path, err) < 0) {
        weights_close(weights);
        return NULL;
    }
    return weights;
}

void weights_close(struct weights *weights)
{
    if (weights == NULL)
        return;

    for (size_t i = 0; i < weights_file_count(weights); i++)
        safetensors_close(file_at(weights, i)->content);
    buffer_free(&weights->files);
    buffer_free(&weights->tensors);
    free(weights);
}

size_t weights_file_count(const struct weights *weights)
{
    return weights->files.size / sizeof(struct weights_file);
}

const char *weights_file_at(const struct weights *weights, size_t index)
{
    return file_at(weights, index)->path;
}

size_t weights_count(const struct weights *weights)
{
    return weights->tensors.size / sizeof(struct weights_tensor);
}

const struct safetensors_entry *weights_at(const struct weights *weights, size_t index)
{
    return tensor_at(weights, index)->entry;
}

static const struct weights_tensor *find_tensor(const struct weights *weights, const char *name)
{
    for (size_t i = 0; i < weights_count(weights); i++) {
        if (strcmp(weights_at(weights, i)->name, name) == 0)
            return tensor_at(weights, i);
    }
    return NULL;
}

const struct safetensors_entry *weights_find(const struct weights *weights, const char *name)
{
    const struct weights_tensor *tensor = find_tensor(weights, name);

    return tensor != NULL ? tensor->entry : NULL;
}

int weights_read(const struct weights *weights, const char *name, const struct shape *shape,
                 struct span elements, float *values, struct pt_error *err)
{
    const struct weights_tensor *tensor = find_tensor(weights, name);

    if (tensor == NULL)
        return pt_reject(err, "%s: has no tensor '%s'", weights_file_at(weights, 0), name);

    const struct weights_file *file = file_at(weights, tensor->file);

    if (safetensors_read(file->content, name, shape, elements, values, err) < 0)
        return -1;

    for (int64_t i = 0; i < elements.count; i++) {
        if (!isfinite(values[i]))
            return pt_reject(err,
                             "%s: tensor '%s': element %" PRId64 " is not finite; the file is "
                             "damaged, or the training that made it diverged",
                             file->path, name, elements.first + i);
    }
    return 0;
}
