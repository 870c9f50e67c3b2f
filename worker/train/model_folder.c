#include "worker/train/model_folder.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/safetensors.h"
#include "worker/train/stored.h"

#define FORMAT "ptflow-model"
#define VERSION 1
#define MICRO_BATCH_SIZE "micro_batch_size"

static int file_name_size(const struct stored_tensor *tensor)
{
    return (int)strcspn(tensor->name, ":");
}

static const char *name_in_file(const struct stored_tensor *tensor)
{
    return tensor->name + file_name_size(tensor) + 1;
}

static bool same_file(const struct stored_tensor *first, const struct stored_tensor *second)
{
    return strncmp(first->name, second->name, (size_t)file_name_size(first) + 1) == 0;
}

static int file_path(char path[PATH_MAX], const char *folder, const struct stored_tensor *tensor,
                     struct pt_error *err)
{
    return path_format(path, err, "%s/%.*s.safetensors", folder, file_name_size(tensor),
                       tensor->name);
}

/* The tensors from `first` on that go into its file. They are moved together, and keep their order,
 * as the others do. */
static struct stored_tensors take_file(struct stored_tensors *all, size_t first)
{
    struct stored_tensors file = {all->items + first, 1, all->parameters};

    for (size_t i = 1; first + i < all->count; i++) {
        struct stored_tensor tensor = file.items[i];
        struct stored_tensor *end = file.items + file.count;

        if (!same_file(file.items, &tensor))
            continue;

        memmove(end + 1, end, (i - file.count) * sizeof *end);
        file.items[file.count++] = tensor;
    }
    return file;
}

struct saving {
    struct replica *replica;
    float *device_room;
    float *host_room;
    struct safetensors_writer *writer; /* rank 0's */
};

/* Brings some elements from the rank that holds them into rank 0's file. */
static int save_piece(struct saving *saving, const struct stored_tensor *tensor, int holder,
                      struct span piece, struct pt_error *err)
{
    struct device *device = saving->replica->compute.device;
    struct communicator *group = saving->replica->compute.group;
    size_t bytes = format_bytes(tensor->format, piece.count);
    void *values =
        group->rank == holder ? stored_tensor_address(tensor, piece.first) : saving->device_room;

    /* Rank 0's own pieces travel too: it keeps the others in step, and visibly alive. */
    if (comm_broadcast(group, values, bytes, holder, err) < 0)
        return -1;
    if (group->rank != 0)
        return 0;

    reporter_bytes_moved(saving->replica->job->reporter, (int64_t)bytes);
    if (device_read(device, saving->host_room, values, bytes, err) < 0)
        return -1;

    values_widen(tensor->format, saving->host_room, piece.count);
    return safetensors_append(saving->writer, saving->host_room, piece.count, err);
}

static int save_tensor(struct saving *saving, const struct stored_tensor *tensor,
                       struct pt_error *err)
{
    const struct parameter_run *run = tensor->parameter->bucket->run;

    for (int place = 0; place < run_holders(run); place++) {
        int holder = run_holder_at(run, place);
        struct span held = stored_tensor_held(tensor, holder);

        for (int64_t i = 0; i < divide_up(held.count, STORED_PIECE_FLOATS); i++) {
            struct span piece = span_block(held.count, STORED_PIECE_FLOATS, i);

            piece.first += held.first;
            if (save_piece(saving, tensor, holder, piece, err) < 0)
                return -1;
        }
    }
    return 0;
}

static struct safetensors_writer *create_file(const struct stored_tensors *file, const char *folder,
                                              struct pt_error *err)
{
    char path[PATH_MAX];
    char parent[PATH_MAX];

    if (file_path(path, folder, file->items, err) < 0)
        return NULL;

    path_parent(parent, path);
    if (folder_create(parent, err) < 0)
        return NULL;

    struct safetensors_entry *entries = memory_allocate(file->count, sizeof *entries, err);

    if (entries == NULL)
        return NULL;
    for (size_t i = 0; i < file->count; i++)
        entries[i] =
            (struct safetensors_entry){name_in_file(&file->items[i]), file->items[i].shape};

    struct safetensors_writer *writer = safetensors_writer_create(path, entries, file->count, err);

    free(entries);
    return writer;
}

static int save_file(struct saving *saving, const struct stored_tensors *file, const char *folder,
                     struct pt_error *err)
{
    bool writes = saving->replica->job->rank == 0;
    int status = 0;

    saving->writer = writes ? create_file(file, folder, err) : NULL;
    if (writes && saving->writer == NULL)
        return -1;

    for (size_t i = 0; i < file->count && status == 0; i++)
        status = save_tensor(saving, &file->items[i], err);
    if (writes && status == 0)
        status = safetensors_finish(saving->writer, err);

    safetensors_writer_destroy(saving->writer);
    return status;
}

static int save_weights(struct replica *replica, const char *folder, struct pt_error *err)
{
    struct device *device = replica->compute.device;
    struct saving saving = {.replica = replica};
    struct stored_tensors all = {0};
    int status = -1;

    saving.host_room = memory_allocate(STORED_PIECE_FLOATS, sizeof(float), err);
    saving.device_room =
        parameters_reserve(&replica->parameters, STORED_PIECE_FLOATS, "exporting the model", err);
    if (saving.host_room != NULL && saving.device_room != NULL)
        status = stored_tensors_list(&all, &replica->parameters, NULL, err);

    for (size_t first = 0; first < all.count && status == 0;) {
        struct stored_tensors file = take_file(&all, first);

        status = save_file(&saving, &file, folder, err);
        first += file.count;
    }

    free(all.items);
    free(saving.host_room);
    device->kernels->release(device, saving.device_room);
    return status < 0 ? -1 : device->kernels->finish(device, err);
}

/* The files that a model came from are no part of it, and their paths mean nothing elsewhere. */
static void forget_inputs(const struct option *table, cJSON *options)
{
    for (const struct option *each = table; each->key != NULL; each++) {
        if (each->type == OPTION_INPUT)
            cJSON_DeleteItemFromObjectCaseSensitive(options, each->key);
        if (each->type == OPTION_OBJECT)
            forget_inputs(each->fields, json_member(options, each->key));
    }
}

cJSON *model_config_describe(const struct replica *replica)
{
    cJSON *document = json_create_document(FORMAT, VERSION);

    if (document != NULL) {
        cJSON_AddItemToObjectCS(document, "model", cJSON_Duplicate(replica->options, true));
        cJSON_AddItemToObjectCS(document, "inputs", cJSON_Duplicate(replica->attributes, true));
        forget_inputs(replica->model->type->variant.options, json_member(document, "model"));
    }
    if (replica->coupled_samples > 0)
        cJSON_AddNumberToObject(document, MICRO_BATCH_SIZE, (double)replica->coupled_samples);
    return document;
}

static int save_config(const struct replica *replica, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" MODEL_CONFIG_FILE, folder) < 0)
        return -1;

    cJSON *document = model_config_describe(replica);
    int status = json_save(path, document, err);

    cJSON_Delete(document);
    return status;
}

int model_folder_save(struct replica *replica, const char *folder, struct pt_error *err)
{
    if (save_weights(replica, folder, err) < 0)
        return -1;
    if (replica->job->rank != 0)
        return 0;

    const struct model *model = replica->model;

    if (model->type->export_files != NULL && model->type->export_files(model, folder, err) < 0)
        return -1;
    return save_config(replica, folder, err);
}

int model_config_adopt(struct model_config *config, cJSON *document, struct pt_error *err)
{
    const struct option model_option = {.type = OPTION_VARIANT, .variants = model_types};

    config->document = document;
    if (json_check_document(document, FORMAT, VERSION, err) < 0)
        return -1;

    const cJSON *saved = json_get_object(document, "model", err);

    config->attributes = json_get_object(document, "inputs", err);
    if (saved == NULL || config->attributes == NULL)
        return -1;

    /* Resolving checks the file, and gives any option that is newer than it its default. */
    cJSON *options = options_resolve(&model_option, saved, "model", err);

    if (options == NULL)
        return -1;

    cJSON_AddItemToObjectCS(document, "resolved", options);
    config->model = options_choice(model_types, options);

    const struct model_type *type = (const struct model_type *)config->model.variant;

    if (type->couples_samples &&
        json_get_integer(document, MICRO_BATCH_SIZE, type->needs_pairs ? 2 : 1, 1 << 24,
                         &config->micro_batch_size, err) < 0)
        return -1;
    return type->check != NULL ? type->check(options, err) : 0;
}

int model_folder_read_config(struct model_config *config, const char *folder, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" MODEL_CONFIG_FILE, folder) < 0)
        return -1;

    cJSON *document = json_load(path, err);

    if (document == NULL)
        return -1;
    if (model_config_adopt(config, document, err) == 0)
        return 0;

    if (json_member(document, "model_type") != NULL)
        return pt_reject(err,
                         "%s is in Hugging Face's form, and not a whole model of ptflow's; name "
                         "the folder around it, or give it as the model's option 'pretrained'",
                         folder);
    return pt_wrap(err, "%s", path);
}

static int read_file(void *file, const struct stored_tensor *tensor, struct span elements,
                     float *values, struct pt_error *err)
{
    return safetensors_read(file, name_in_file(tensor), &tensor->shape, elements, values, err);
}

static int load_file(const struct stored_tensors *tensors, const char *folder,
                     struct reporter *reporter, struct pt_error *err)
{
    char path[PATH_MAX];

    if (file_path(path, folder, tensors->items, err) < 0)
        return -1;

    struct safetensors *file = safetensors_open(path, err);
    int status = file != NULL ? 0 : -1;

    /* Once is enough, since any rank's failure ends the attempt. */
    if (status == 0 && tensors->parameters->rank == 0)
        status = safetensors_verify(file, reporter, err);
    if (status == 0)
        status = stored_tensors_load(tensors, read_file, file, reporter, err);

    safetensors_close(file);
    return status;
}

int model_folder_load(struct replica *replica, const char *folder, struct pt_error *err)
{
    struct stored_tensors all = {0};
    int status = stored_tensors_list(&all, &replica->parameters, NULL, err);

    for (size_t first = 0; first < all.count && status == 0;) {
        struct stored_tensors file = take_file(&all, first);

        status = load_file(&file, folder, replica->job->reporter, err);
        first += file.count;
    }

    free(all.items);
    return status;
}
