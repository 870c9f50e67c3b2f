#include "pipeline/stages/images/idx.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "image/encode.h"
#include "pipeline/stages/images/collection.h"
#include "pipeline/stages/images/recognition.h"
#include "pipeline/stages/text/stream.h"

#define MAGIC_BYTES 4
#define TYPE_BYTES 0x08
#define LAST_TYPE 0x0e
#define MOST_DIMENSIONS 4

struct idx_array {
    struct buffer file;
    int dimensions;
    int64_t shape[MOST_DIMENSIONS]; /* 1 beyond its dimensions */
    uint8_t *values;
};

struct idx_pair {
    struct idx_array images;
    struct idx_array labels; /* zeroed if there are none */
};

struct idx_collection {
    struct collection collection;
    const struct data_files *files;
    struct idx_pair *pairs; /* for each file; zeroed for a copy of another */
};

/* Stops once it has at least size bytes. */
static int read_unpacked(const char *path, size_t size, struct buffer *out,
                         struct reporter *reporter, struct pt_error *err)
{
    struct stream *stream = stream_open(path, err);
    int status = 1;

    if (stream == NULL)
        return -1;

    while (status > 0 && out->size < size) {
        status = stream_read(stream, out, err);
        reporter_bytes_moved(reporter, 1);
    }

    stream_close(stream);
    return status < 0 ? pt_wrap(err, "%s", path) : 0;
}

static bool has_magic(const struct buffer *file)
{
    const uint8_t *bytes = (const void *)file->data;

    return file->size >= MAGIC_BYTES && bytes[0] == 0 && bytes[1] == 0 && bytes[2] >= TYPE_BYTES &&
           bytes[2] <= LAST_TYPE && bytes[3] > 0;
}

bool idx_recognises(const char *path)
{
    struct pt_error ignored;
    struct buffer start = {0};
    bool is_idx =
        read_unpacked(path, MAGIC_BYTES, &start, NULL, &ignored) == 0 && has_magic(&start);

    buffer_free(&start);
    return is_idx;
}

static const char *find_last(const char *text, const char *word)
{
    const char *last = NULL;

    for (; (text = strstr(text, word)) != NULL; text++)
        last = text;
    return last;
}

bool idx_find_labels(char labels[PATH_MAX], const char *images)
{
    static const char *const endings[] = {"-idx1-ubyte", "-idx1-ubyte.gz", ".idx1-ubyte",
                                          ".idx1-ubyte.gz"};
    const char *word = find_last(path_name(images), "images");
    struct pt_error ignored;

    if (word == NULL || name_form(images) != FORM_IDX)
        return false;

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (path_format(labels, &ignored, "%.*slabels%s", (int)(word - images), images,
                        endings[i]) == 0 &&
            path_exists(labels) && !path_is_folder(labels))
            return true;
    return false;
}

static int parse(struct idx_array *array, int least_dimensions, int most_dimensions,
                 struct pt_error *err)
{
    uint8_t *bytes = (void *)array->file.data;

    if (!has_magic(&array->file))
        return pt_reject(err, "is not an IDX file; copy or download it again");
    if (bytes[2] != TYPE_BYTES)
        return pt_reject(err, "holds other numbers than unsigned bytes; save them as .npy instead");

    array->dimensions = bytes[3];
    if (array->dimensions < least_dimensions || array->dimensions > most_dimensions)
        return pt_reject(err,
                         "has %d dimensions, but images have 3 or 4, and labels 1; name the "
                         "file of images",
                         array->dimensions);

    size_t header_size = MAGIC_BYTES + sizeof(uint32_t) * (size_t)array->dimensions;
    double values = 1;

    if (array->file.size < header_size)
        return pt_reject(err, "is cut short in its header; copy or download it again");

    for (size_t i = 0; i < MOST_DIMENSIONS; i++) {
        uint32_t stored = htobe32(1);

        if (i < (size_t)array->dimensions)
            memcpy(&stored, bytes + MAGIC_BYTES + i * sizeof stored, sizeof stored);
        array->shape[i] = be32toh(stored);
        values *= (double)array->shape[i];
    }

    if (values == 0 || values != (double)(array->file.size - header_size))
        return pt_reject(err,
                         "has %zu values, where its header calls for %.0f; copy or download it "
                         "again",
                         array->file.size - header_size, values);

    array->values = bytes + header_size;
    return 0;
}

static int load(struct idx_array *array, const char *path, bool is_labels,
                struct reporter *reporter, struct pt_error *err)
{
    if (read_unpacked(path, SIZE_MAX, &array->file, reporter, err) < 0)
        return -1;
    if (parse(array, is_labels ? 1 : 3, is_labels ? 1 : MOST_DIMENSIONS, err) < 0)
        return pt_wrap(err, "%s", path);
    return 0;
}

static int load_pair(struct idx_pair *pair, const char *path, struct reporter *reporter,
                     struct pt_error *err)
{
    char labels[PATH_MAX];

    if (load(&pair->images, path, false, reporter, err) < 0)
        return -1;
    if (!idx_find_labels(labels, path))
        return 0;
    if (load(&pair->labels, labels, true, reporter, err) < 0)
        return -1;

    if (pair->labels.shape[0] != pair->images.shape[0])
        return pt_reject(err,
                         "%s: has %" PRId64 " labels, but %s has %" PRId64
                         " images; use two files that belong together",
                         labels, pair->labels.shape[0], path_name(path), pair->images.shape[0]);
    return 0;
}

static bool have_same_images(const struct idx_pair *first, const struct idx_pair *second)
{
    const struct buffer *one = &first->images.file;
    const struct buffer *other = &second->images.file;

    return one->size == other->size && memcmp(one->data, other->data, one->size) == 0;
}

static void empty_pair(struct idx_pair *pair)
{
    buffer_free(&pair->images.file);
    buffer_free(&pair->labels.file);
    *pair = (struct idx_pair){0};
}

/* Kaggle's MNIST holds every file twice, under two names. The copy with labels is kept. */
static void empty_copy(struct idx_collection *idx, int64_t file, struct reporter *teller)
{
    const struct data_files *files = idx->files;

    for (int64_t earlier = 0; earlier < file; earlier++) {
        if (data_files_split(files, earlier) != data_files_split(files, file) ||
            !have_same_images(&idx->pairs[earlier], &idx->pairs[file]))
            continue;

        int64_t copy = idx->pairs[earlier].labels.values != NULL ? file : earlier;

        reporter_tell(teller, "%s is passed over, since %s has the same images", files->names[copy],
                      files->names[copy == file ? earlier : file]);
        empty_pair(&idx->pairs[copy]);
        return;
    }
}

static int read_sample(struct collection *collection, int64_t index, struct raw_sample *sample,
                       struct pt_error *err)
{
    const struct idx_collection *idx = (const struct idx_collection *)collection;
    const struct idx_pair *pair = idx->pairs;

    for (; index >= pair->images.shape[0]; pair++)
        index -= pair->images.shape[0];

    const int64_t *shape = pair->images.shape;
    struct image image = {.height = shape[1], .width = shape[2], .channels = shape[3]};

    image.bytes = pair->images.values + index * image_values(&image);
    sample->class = collection->has_classes ? pair->labels.values[index] : 0;
    if (path_format(sample->name, err, "%s: image %" PRId64, idx->files->names[pair - idx->pairs],
                    index) < 0)
        return -1;
    return image_encode_npy(&image, &sample->file, err);
}

static void destroy(struct collection *collection)
{
    struct idx_collection *idx = (struct idx_collection *)collection;

    for (int64_t i = 0; idx->pairs != NULL && i < idx->files->count; i++)
        empty_pair(&idx->pairs[i]);
    free(idx->pairs);
    free(idx);
}

static void count_samples(struct idx_collection *idx, struct reporter *teller)
{
    struct collection *collection = &idx->collection;

    for (int64_t i = 0; i < idx->files->count; i++) {
        const struct idx_pair *pair = &idx->pairs[i];

        collection->counts[data_files_split(idx->files, i)] += pair->images.shape[0];
        if (collection->has_classes && pair->images.values != NULL && pair->labels.values == NULL) {
            reporter_tell(teller, "the images get no classes, since no labels lie beside %s",
                          idx->files->names[i]);
            collection->has_classes = false;
        }
    }
}

static int survey(struct idx_collection *idx, const struct collection_request *request,
                  struct pt_error *err)
{
    const struct data_files *files = request->files;
    struct reporter *teller = stage_teller(request->job);

    if (data_files_divide(request->files, teller, err) < 0)
        return -1;

    idx->pairs = memory_allocate((size_t)files->count, sizeof *idx->pairs, err);
    if (idx->pairs == NULL)
        return -1;

    for (int64_t i = 0; i < files->count; i++) {
        char path[PATH_MAX];

        if (data_files_path(path, files, i, err) < 0 ||
            load_pair(&idx->pairs[i], path, request->job->reporter, err) < 0)
            return -1;
        empty_copy(idx, i, teller);
    }

    count_samples(idx, teller);
    return 0;
}

struct collection *collect_idx(const struct collection_request *request, struct pt_error *err)
{
    struct idx_collection *idx = memory_allocate(1, sizeof *idx, err);

    if (idx == NULL)
        return NULL;

    idx->files = request->files;
    idx->collection = (struct collection){
        .is_mixed = true,
        .has_classes = true,
        .read = read_sample,
        .destroy = destroy,
    };

    if (survey(idx, request, err) < 0) {
        destroy(&idx->collection);
        return NULL;
    }
    return &idx->collection;
}
