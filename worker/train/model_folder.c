#include "worker/train/model_folder.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "ckpt/safetensors.h"
#include "worker/train/stored.h"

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

int model_folder_save(struct replica *replica, const char *folder, struct pt_error *err)
{
    if (save_weights(replica, folder, err) < 0)
        return -1;
    if (replica->job->rank != 0)
        return 0;

    const struct model *model = replica->model;

    if (model->type->export_files != NULL && model->type->export_files(model, folder, err) < 0)
        return -1;
    return model_config_save(replica, folder, err);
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
