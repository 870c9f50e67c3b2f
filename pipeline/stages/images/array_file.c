#include "pipeline/stages/images/array_file.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/number.h"
#include "pipeline/stages/images/recognition.h"

/* Red, green, blue and alpha. */
#define MOST_LAST_CHANNELS 4

/* In Fortran's order a block costs a read for each value of a row, so it has to hold many rows. */
#define BLOCK_BYTES (1 << 20)
#define FORTRAN_BLOCK_BYTES (1 << 28)

static bool guess_channels_first(const struct npy_header *row)
{
    return row->dimensions == 3 && row->shape[2] > MOST_LAST_CHANNELS;
}

bool array_starts_channels_first(const struct buffer *start)
{
    struct pt_error no_array;
    struct npy_header header;

    return npy_parse_header(buffer_text(start), start->size, &header, &no_array) == 0 &&
           guess_channels_first(&header);
}

static int refuse_shape(const struct npy_header *header, const char *remedy, struct pt_error *err)
{
    struct buffer sizes = {0};

    for (int i = 0; i < header->dimensions; i++)
        buffer_print(&sizes, "%s%" PRId64, i > 0 ? ", " : "", header->shape[i]);

    pt_reject(err, "has the shape [%s]; %s", buffer_text(&sizes), remedy);
    buffer_free(&sizes);
    return -1;
}

static int interpret(struct array_shape *shape, const struct npy_header *header, const char *axes,
                     bool may_be_sample, struct pt_error *err)
{
    int dimensions = header->dimensions;
    bool is_stack = axes != NULL ? axes[0] == 'n' : dimensions > (may_be_sample ? 3 : 2);

    if (axes != NULL && dimensions != (int)strlen(axes))
        return refuse_shape(header, "set 'axes' to a letter for each of its axes", err);
    if (dimensions < 2 || dimensions > 4 || header->data_bytes == 0)
        return refuse_shape(header,
                            "name only arrays such as [samples, channels, height, width], with 2 "
                            "to 4 axes of which none is empty",
                            err);

    shape->rows = is_stack ? header->shape[0] : 1;
    shape->row_bytes = header->data_bytes / shape->rows;
    shape->row = *header;
    shape->row.dimensions -= is_stack;
    memcpy(shape->row.shape, header->shape + is_stack, 3 * sizeof *header->shape);

    shape->channels_first =
        axes != NULL ? strstr(axes, "chw") != NULL : guess_channels_first(&shape->row);
    return npy_image_shape(&shape->row, shape->channels_first, &shape->sample, err);
}

static int check_size(const struct npy_header *header, const char *path, struct pt_error *err)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return pt_fail_errno(err, "cannot read its size");
    if (status.st_size - header->data_offset == header->data_bytes)
        return 0;

    return pt_reject(err,
                     "has %" PRId64 " bytes of values, where its header calls for %" PRId64
                     "; copy or save it again",
                     (int64_t)status.st_size - header->data_offset, header->data_bytes);
}

int array_shape_load(struct array_shape *shape, const char *path, const char *axes,
                     bool may_be_sample, struct pt_error *err)
{
    struct buffer start = {0};
    struct npy_header header;
    int result = read_file_start(path, NPY_MOST_HEADER_BYTES, &start, err);

    if (result == 0 && (npy_parse_header(buffer_text(&start), start.size, &header, err) < 0 ||
                        check_size(&header, path, err) < 0 ||
                        interpret(shape, &header, axes, may_be_sample, err) < 0))
        result = pt_wrap(err, "%s", path);

    buffer_free(&start);
    return result;
}

/* The file holds the first value of every row, then the second of every row, and so on. */
static int gather_rows(struct array_reader *reader, int descriptor, const char *path,
                       struct pt_error *err)
{
    const struct array_shape *shape = reader->shape;
    int64_t item = shape->row.item_bytes;

    buffer_truncate(&reader->run, 0);

    char *run = buffer_extend(&reader->run, (size_t)(reader->rows * item));

    if (run == NULL)
        return buffer_check(&reader->run, err);

    for (int64_t place = 0; place < shape->row_bytes; place += item) {
        int64_t offset = shape->row.data_offset + place * shape->rows + reader->first_row * item;

        if (file_read_at(descriptor, path, run, reader->run.size, offset, err) < 0)
            return -1;

        for (int64_t row = 0; row < reader->rows; row++)
            memcpy(reader->values.data + row * shape->row_bytes + place, run + row * item,
                   (size_t)item);
    }
    return 0;
}

static int read_block(struct array_reader *reader, const char *path, struct pt_error *err)
{
    const struct array_shape *shape = reader->shape;
    bool is_strided = shape->row.fortran_order && shape->rows > 1;
    int64_t fitting = (is_strided ? FORTRAN_BLOCK_BYTES : BLOCK_BYTES) / shape->row_bytes;

    reader->rows = smaller(larger(fitting, 1), shape->rows - reader->first_row);
    buffer_truncate(&reader->values, 0);
    if (buffer_extend(&reader->values, (size_t)(reader->rows * shape->row_bytes)) == NULL)
        return buffer_check(&reader->values, err);

    int descriptor = file_open(path, NULL, err);
    int64_t offset = shape->row.data_offset + reader->first_row * shape->row_bytes;

    if (descriptor < 0)
        return -1;

    int result = is_strided ? gather_rows(reader, descriptor, path, err)
                            : file_read_at(descriptor, path, reader->values.data,
                                           reader->values.size, offset, err);

    close(descriptor);
    return result;
}

int array_read(struct array_reader *reader, const struct array_shape *shape, const char *path,
               int64_t row, struct image *image, struct pt_error *err)
{
    if (reader->shape != shape || row < reader->first_row ||
        row >= reader->first_row + reader->rows) {
        reader->shape = shape;
        reader->first_row = row;
        if (read_block(reader, path, err) < 0) {
            reader->shape = NULL;
            return -1;
        }
    }

    const char *values = reader->values.data + (row - reader->first_row) * shape->row_bytes;

    return npy_to_image(&shape->row, values, shape->channels_first, image, err);
}

void array_reader_free(struct array_reader *reader)
{
    buffer_free(&reader->values);
    buffer_free(&reader->run);
}
