/* Arrays as .npy and IDX files, and the parts of pictures that no library reads: BMP and EXIF. */
#include <string.h>

#include "base/file.h"
#include "image/decode.h"
#include "image/encode.h"
#include "image/npy.h"
#include "pipeline/stages/images/collection.h"
#include "pipeline/stages/images/recognition.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/settings.h"
#include "tests/fuzz/target.h"

static const struct image_reading reading = {.most_pixels = 1 << 16};

static void check_copy(const struct image *image)
{
    struct buffer file = {0};
    struct image copy = {0};
    struct pt_error err;

    expect_ok(image_encode_npy(image, &file, &err));
    expect_ok(image_decode(file.data, file.size, NULL, &copy, &err));
    expect(copy.height == image->height && copy.width == image->width &&
           copy.channels == image->channels && copy.type == image->type);
    expect(memcmp(copy.data, image->data, image_bytes(image)) == 0);
    image_free(&copy);
    buffer_free(&file);
}

/* This layer's errors name no file. A probe has to foretell what decoding gives. */
static bool decode(const struct buffer *file)
{
    struct image image = {0};
    struct image_facts facts;
    struct pt_error err;
    bool is_decoded = image_decode(buffer_text(file), file->size, &reading, &image, &err) == 0 ||
                      rejected(&err, "");

    if (is_decoded) {
        expect_ok(image_probe(file->data, file->size, &reading, &facts, &err));
        expect(facts.height == image.height && facts.width == image.width &&
               facts.channels == image.channels && facts.type == image.type);
        check_copy(&image);
    }
    image_free(&image);
    return is_decoded;
}

static int decode_file(void *is_any_decoded, const char *path, const struct stat *status,
                       struct pt_error *err)
{
    struct buffer file = {0};

    (void)status;
    (void)err;
    if (read_if_present(path, &file))
        *(bool *)is_any_decoded |= decode(&file);
    buffer_free(&file);
    return 0;
}

static bool read_sample(struct collection *collection, int64_t index)
{
    struct raw_sample sample = {0};
    struct pt_error err;
    bool is_read = collection->read(collection, index, &sample, &err) == 0 || rejected(&err, "");

    expect(sample.name[0] != '\0');
    if (is_read)
        decode(&sample.file);
    buffer_free(&sample.file);
    return is_read;
}

static bool read_collection(const struct collection_request *request)
{
    struct pt_error err;
    struct collection *collection =
        request->form == FORM_IDX ? collect_idx(request, &err) : collect_arrays(request, &err);

    if (collection == NULL)
        return rejected(&err, GIVEN);

    int64_t count = collection->counts[SPLIT_TRAINING] + collection->counts[SPLIT_VALIDATION];
    bool is_read = count > 0 && read_sample(collection, 0) && read_sample(collection, count - 1);

    collection->destroy(collection);
    return is_read;
}

static bool read_as_data(const struct pack_settings *settings)
{
    struct data_files files = {0};
    struct collection_request request = {&files, .settings = settings,
                                         .job = &(struct stage_job){.output = WRITTEN}};
    struct pt_error err;
    bool is_read = recognise_data(&files, &request.form, settings, request.job, &err) == 0 ||
                   rejected(&err, GIVEN);

    is_read = is_read && (request.form == FORM_IDX || request.form == FORM_ARRAYS) &&
              read_collection(&request);
    data_files_free(&files);
    return is_read;
}

static bool run(void)
{
    struct pack_settings settings;
    struct pt_error err;
    cJSON *options = settings_load(pack_options, GIVEN, &settings);
    bool is_taken =
        options != NULL && pack_settings_check(&settings, &err) == 0 && read_as_data(&settings);

    expect_ok(folder_walk(GIVEN, decode_file, &is_taken, &err));
    cJSON_Delete(options);
    return is_taken;
}

static void write_array(const char *path, enum image_type type, int dimensions)
{
    static const int64_t shape[] = {2, 1, 2, 3};
    static const float values[12] = {1, 2, 3};
    struct buffer file = {0};
    struct npy_header header;
    struct pt_error err;

    npy_print_header(&file, type, shape, dimensions);
    expect_ok(npy_parse_header(file.data, file.size, &header, &err));
    buffer_append(&file, values, (size_t)header.data_bytes);
    expect(write_if_possible(path, file.data, file.size));
    buffer_free(&file);
}

static void write_idx(void)
{
    static const char images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 2, 3, 4};
    static const char labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 7, 9};

    expect(write_if_possible(GIVEN "/train-images-idx3-ubyte", images, sizeof images));
    expect(write_if_possible(GIVEN "/train-labels-idx1-ubyte.gz", labels, sizeof labels));
    expect(write_if_possible(GIVEN "/t10k-images-idx3-ubyte.gz", images, sizeof images));
}

static bool write_seed(int number)
{
    static const char options[] = "{\"axes\": \"nchw\"}";

    if (number == 0) {
        write_idx();
    } else if (number == 1) {
        write_array(GIVEN "/train.npy", IMAGE_FLOATS, 4);
        write_array(GIVEN "/val.npy", IMAGE_FLOATS, 4);
        expect(write_if_possible(GIVEN "/options.json", options, strlen(options)));
    } else {
        write_array(GIVEN "/rows.npy", IMAGE_BYTES, 3);
    }
    return number < 3;
}

const struct target npy_target = {
    .name = "npy",
    .run = run,
    .write_seed = write_seed,
    .borrowed_seeds =
        (const char *const[]){"tests/fixtures/images/*.npy", "tests/fixtures/images/*.bmp",
                              "tests/fixtures/images/turned.png",
                              "tests/fixtures/images/turned_6.jpg", NULL},
};
