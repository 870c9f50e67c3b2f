#include "worker/embed/feature_file.h"

#include "base/file.h"
#include "base/number.h"
#include "image/npy.h"

#define FILE_NAME "features.npy"
#define PROGRESS_FORMAT "ptflow-embedding-progress"
#define PROGRESS_VERSION 1

static int64_t bytes_of(const struct feature_file *file, int64_t rows)
{
    return rows * feature_values(&file->shape) * (int64_t)sizeof(float);
}

static int continue_draft(struct feature_file *file, int64_t header_bytes, int64_t batch_size,
                          struct pt_error *err)
{
    cJSON *progress =
        json_load_document(file->progress_path, PROGRESS_FORMAT, PROGRESS_VERSION, err);
    int64_t rows = 0;
    int status = progress != NULL
                     ? json_get_integer(progress, "rows", 0, file->shape.images - 1, &rows, err)
                     : -1;

    cJSON_Delete(progress);
    if (status < 0)
        return -1;

    file->rows = round_down(rows, batch_size);
    file->draft =
        output_take_over(file->draft_path, header_bytes + bytes_of(file, file->rows), err);
    return file->draft != NULL ? 0 : -1;
}

/* Progress only saves time, so after damage the work is done again. */
static int open_draft(struct feature_file *file, const struct buffer *header, int64_t batch_size,
                      struct pt_error *err)
{
    if (path_exists(file->progress_path)) {
        if (continue_draft(file, (int64_t)header->size, batch_size, err) == 0)
            return 0;
        if (err->kind == PT_TOO_NEW)
            return -1;

        reporter_warn(file->job->reporter, "starting again from the first image: %s", err->text);
        if (path_remove(file->progress_path, err) < 0)
            return -1;
    }

    file->rows = 0;
    file->draft = output_take_over(file->draft_path, 0, err);
    return file->draft != NULL ? output_write(file->draft, header->data, header->size, err) : -1;
}

int feature_file_open(struct feature_file *file, const struct stage_job *job,
                      struct feature_shape shape, int64_t batch_size, struct pt_error *err)
{
    struct buffer header = {0};

    *file = (struct feature_file){.job = job, .shape = shape};
    if (path_format(file->draft_path, err, "%s/." FILE_NAME, job->output) < 0 ||
        path_format(file->progress_path, err, "%s/.progress.json", job->output) < 0)
        return -1;

    if (shape.tokens > 0)
        npy_print_header(&header, IMAGE_FLOATS,
                         (int64_t[]){shape.images, shape.tokens, shape.width}, 3);
    else
        npy_print_header(&header, IMAGE_FLOATS, (int64_t[]){shape.images, shape.width}, 2);

    int status = buffer_check(&header, err) < 0 ? -1 : open_draft(file, &header, batch_size, err);

    buffer_free(&header);
    return status;
}

void feature_file_close(struct feature_file *file)
{
    output_destroy(file->draft);
}

int feature_file_append(struct feature_file *file, const float *values, int64_t rows,
                        struct pt_error *err)
{
    file->rows += rows;
    return output_write(file->draft, values, (size_t)bytes_of(file, rows), err);
}

int feature_file_save(struct feature_file *file, struct pt_error *err)
{
    if (output_sync(file->draft, err) < 0)
        return -1;

    cJSON *progress = json_create_document(PROGRESS_FORMAT, PROGRESS_VERSION);

    cJSON_AddNumberToObject(progress, "rows", (double)file->rows);

    int status = json_save(file->progress_path, progress, err);

    cJSON_Delete(progress);
    return status;
}

/* The progress goes first, since it describes a draft that is about to be renamed. */
int feature_file_finish(struct feature_file *file, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/" FILE_NAME, file->job->output) < 0 ||
        output_finish(file->draft, err) < 0 || path_remove(file->progress_path, err) < 0)
        return -1;
    return path_rename(file->draft_path, path, err);
}
