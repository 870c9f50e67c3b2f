#include "pipeline/stages/images/recognition.h"

#include <unistd.h>

#include "base/file.h"
#include "base/number.h"
#include "image/decode.h"
#include "pipeline/stages/images/idx.h"
#include "pipeline/stages/packing/archive.h"

/* So many members of a tar are looked at to see whether it is a WebDataset shard. */
#define PEEKED_MEMBERS 16

enum data_form name_form(const char *name)
{
    static const char *const idx[] = {"idx3-ubyte", "idx3-ubyte.gz", "idx4-ubyte", "idx4-ubyte.gz",
                                      NULL};
    /* Some of these cannot be decoded, and are listed so as to be refused and not missed. */
    static const char *const images[] = {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png",
                                         ".bmp",  ".gif",  ".webp", ".tif",  ".tiff",
                                         ".heic", ".avif", NULL};

    if (name_ends_with_any(name, idx))
        return FORM_IDX;
    if (name_is_archive(name))
        return name_is_tar(name) ? FORM_WEBDATASET : FORM_ARCHIVES;
    if (name_ends_with(name, ".npy"))
        return FORM_ARRAYS;
    return name_ends_with_any(name, images) ? FORM_IMAGES : DATA_FORMS;
}

int read_file_start(const char *path, size_t size, struct buffer *start, struct pt_error *err)
{
    int64_t file_size;
    int descriptor = file_open(path, &file_size, err);

    if (descriptor < 0)
        return -1;

    size = (size_t)smaller((int64_t)size, file_size);
    buffer_truncate(start, 0);

    void *data = buffer_extend(start, size);
    int result = buffer_check(start, err);

    if (result == 0)
        result = file_read_at(descriptor, path, data, size, 0, err);

    close(descriptor);
    return result;
}

bool recognise_picture(const struct buffer *start)
{
    enum image_format format = image_format_of(buffer_text(start), start->size);

    return format != IMAGE_UNKNOWN && format != IMAGE_NPY;
}

static int peek_member(void *form, const struct archive_member *member, struct pt_error *err)
{
    (void)err;
    if (name_ends_with(member->name, ".cls") || name_ends_with(member->name, ".npy"))
        *(enum data_form *)form = FORM_WEBDATASET;
    return member->place + 1 < PEEKED_MEMBERS ? 0 : ARCHIVE_ENOUGH;
}

/* A tar of images is a sound WebDataset shard too, but then its folders would mean nothing. */
static int recognise_archive(enum data_form *form, const char *path,
                             const struct pack_settings *settings, struct reporter *reporter,
                             struct pt_error *err)
{
    *form = FORM_ARCHIVES;
    if (name_form(path) != FORM_WEBDATASET)
        return 0;
    if (settings->image_field == NULL && settings->class_field == NULL)
        return archive_visit(path, reporter, peek_member, form, err);

    *form = FORM_WEBDATASET;
    return 0;
}

static int recognise_file(const struct data_files *files, enum data_form *form,
                          const struct pack_settings *settings, struct reporter *reporter,
                          struct pt_error *err)
{
    struct buffer start = {0};
    char path[PATH_MAX];
    int result = 0;

    if (data_files_path(path, files, 0, err) < 0 ||
        read_file_start(path, RECOGNISED_BYTES, &start, err) < 0)
        result = -1;
    else if (recognise_picture(&start))
        *form = FORM_IMAGES;
    else if (image_format_of(buffer_text(&start), start.size) == IMAGE_NPY)
        *form = FORM_ARRAYS;
    else if (idx_recognises(path))
        *form = FORM_IDX;
    else if (name_form(path) == FORM_IMAGES || name_form(path) == FORM_ARRAYS)
        *form = name_form(path); /* whose reader can say what is wrong with it */
    else
        result = recognise_archive(form, path, settings, reporter, err);

    buffer_free(&start);
    return result;
}

/* By majority, so that neither a preview beside shards nor an archive beside its images misleads.
 * Images without telling names are found by their content later. */
static enum data_form recognise_names(const struct data_files *files)
{
    int64_t counts[DATA_FORMS + 1] = {0};
    enum data_form most = 0;

    for (int64_t i = 0; i < files->count; i++)
        counts[name_form(files->names[i])]++;

    for (int form = 0; form < DATA_FORMS; form++)
        if (counts[form] > counts[most])
            most = form;
    return counts[most] > 0 ? most : FORM_IMAGES;
}

static int recognise_form(const struct data_files *files, enum data_form *form,
                          const struct pack_settings *settings, struct reporter *reporter,
                          struct pt_error *err)
{
    *form = pack_settings_form(settings);
    if (*form != DATA_FORMS)
        return 0;
    if (files->is_one_file)
        return recognise_file(files, form, settings, reporter, err);

    *form = recognise_names(files);
    return 0;
}

static bool belongs(enum data_form form, const char *name)
{
    enum data_form named = name_form(name);

    return form == FORM_IMAGES || named == form ||
           (form == FORM_ARCHIVES && named == FORM_WEBDATASET);
}

static int keep_own(struct data_files *files, enum data_form form, const char *data,
                    struct reporter *teller, struct pt_error *err)
{
    int64_t others = 0;

    for (int64_t i = 0; !files->is_one_file && i < files->count; i++) {
        if (belongs(form, files->names[i]))
            continue;
        if (name_form(files->names[i]) != DATA_FORMS && others++ == 0)
            reporter_warn(teller,
                          "%s and any like it are passed over, since other files decide how the "
                          "data is read; set 'form' to choose",
                          files->names[i]);
        data_files_drop(files, i);
    }
    data_files_tidy(files);

    if (files->count > 0)
        return 0;
    return pt_reject(err,
                     "%s: holds nothing to pack; name JPEG, PNG or BMP images, an archive of them, "
                     "IDX files, .npy arrays or WebDataset shards, and check 'form'",
                     data);
}

int recognise_data(struct data_files *files, enum data_form *form,
                   const struct pack_settings *settings, const struct stage_job *job,
                   struct pt_error *err)
{
    if (data_files_list(files, settings->data, job, err) < 0 ||
        recognise_form(files, form, settings, job->reporter, err) < 0)
        return -1;
    return keep_own(files, *form, settings->data, stage_teller(job), err);
}
