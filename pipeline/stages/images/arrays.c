/* The rows of .npy files, one file after another, as a sequence in time. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "image/encode.h"
#include "pipeline/stages/images/array_file.h"
#include "pipeline/stages/images/collection.h"
#include "shard/order.h"

struct arrays {
    struct collection collection;
    const struct data_files *files;
    struct array_shape *shapes; /* for each file */
    int64_t *starts;            /* [files + 1] */
    struct array_reader reader;
    struct image image;
};

static int read_sample(struct collection *collection, int64_t index, struct raw_sample *sample,
                       struct pt_error *err)
{
    struct arrays *arrays = (struct arrays *)collection;
    const struct data_files *files = arrays->files;
    int64_t file = shard_bounds_find((struct shard_bounds){arrays->starts, files->count}, index);
    int64_t row = index - arrays->starts[file];
    char path[PATH_MAX];

    if (path_format(sample->name, err, "%s: row %" PRId64, files->names[file], row) < 0 ||
        data_files_path(path, files, file, err) < 0 ||
        array_read(&arrays->reader, &arrays->shapes[file], path, row, &arrays->image, err) < 0)
        return -1;
    return image_encode_npy(&arrays->image, &sample->file, err);
}

static void destroy(struct collection *collection)
{
    struct arrays *arrays = (struct arrays *)collection;

    array_reader_free(&arrays->reader);
    image_free(&arrays->image);
    free(arrays->shapes);
    free(arrays->starts);
    free(arrays);
}

static int check_alike(const struct arrays *arrays, int64_t file, const char *path,
                       const struct pack_settings *settings, struct pt_error *err)
{
    const struct image *first = &arrays->shapes[0].sample;
    const struct image *other = &arrays->shapes[file].sample;
    bool is_same_size = first->height == other->height && first->width == other->width;

    if (first->type != other->type)
        return pt_reject(err,
                         "%s: only one of it and %s holds uint8, which counts as 0 to 1; save both "
                         "with the same type",
                         path, arrays->files->names[0]);
    if (first->channels == other->channels && (is_same_size || pack_settings_resize(settings)))
        return 0;

    return pt_reject(err,
                     "%s: has height %" PRId64 ", width %" PRId64 " and channels %" PRId64
                     ", but %s has %" PRId64 ", %" PRId64 " and %" PRId64
                     "; name only arrays that belong together, and check 'axes'",
                     path, other->height, other->width, other->channels, arrays->files->names[0],
                     first->height, first->width, first->channels);
}

static int add_file(struct arrays *arrays, int64_t file, const struct pack_settings *settings,
                    struct pt_error *err)
{
    const struct data_files *files = arrays->files;
    struct array_shape *shape = &arrays->shapes[file];
    char path[PATH_MAX];

    if (data_files_path(path, files, file, err) < 0 ||
        array_shape_load(shape, path, settings->axes, files->training_count > 1, err) < 0 ||
        check_alike(arrays, file, path, settings, err) < 0)
        return -1;

    if (shape->sample.height * shape->sample.width > settings->most_pixels)
        return pt_reject(err,
                         "%s: its samples have too many pixels; check 'axes', or raise "
                         "'most_pixels'",
                         path);

    arrays->starts[file + 1] = arrays->starts[file] + shape->rows;
    arrays->collection.counts[data_files_split(files, file)] += shape->rows;
    return 0;
}

static int survey(struct arrays *arrays, const struct collection_request *request,
                  struct pt_error *err)
{
    const struct data_files *files = request->files;

    if (data_files_divide(request->files, stage_teller(request->job), err) < 0)
        return -1;

    arrays->shapes = memory_allocate((size_t)files->count, sizeof *arrays->shapes, err);
    arrays->starts = memory_allocate((size_t)files->count + 1, sizeof *arrays->starts, err);
    if (arrays->shapes == NULL || arrays->starts == NULL)
        return -1;

    for (int64_t file = 0; file < files->count; file++) {
        if (add_file(arrays, file, request->settings, err) < 0)
            return -1;
        reporter_bytes_moved(request->job->reporter, 1);
    }

    arrays->collection.array_bytes = (int64_t)image_bytes(&arrays->shapes[0].sample);
    return 0;
}

struct collection *collect_arrays(const struct collection_request *request, struct pt_error *err)
{
    struct arrays *arrays = memory_allocate(1, sizeof *arrays, err);

    if (arrays == NULL)
        return NULL;

    arrays->files = request->files;
    arrays->collection =
        (struct collection){.is_sequence = true, .read = read_sample, .destroy = destroy};

    if (survey(arrays, request, err) < 0) {
        destroy(&arrays->collection);
        return NULL;
    }
    return &arrays->collection;
}
