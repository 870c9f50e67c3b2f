#include "pipeline/stages/images/recognition.h"

#include <unistd.h>

#include "base/file.h"
#include "base/number.h"
#include "image/decode.h"
#include "pipeline/stages/images/archive.h"
#include "pipeline/stages/images/idx.h"

/* So many members of a tar are looked at to see whether it is a WebDataset shard. */
#define PEEKED_MEMBERS 16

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
static int recognise_archive(struct data_files *files, const char *path,
                             const struct pack_settings *settings, struct reporter *reporter,
                             struct pt_error *err)
{
    files->form = FORM_ARCHIVES;
    if (name_form(path) != FORM_WEBDATASET)
        return 0;
    if (settings->image_field == NULL && settings->class_field == NULL)
        return archive_visit(path, reporter, peek_member, &files->form, err);

    files->form = FORM_WEBDATASET;
    return 0;
}

static int recognise_file(struct data_files *files, const struct pack_settings *settings,
                          struct reporter *reporter, struct pt_error *err)
{
    struct buffer start = {0};
    char path[PATH_MAX];
    int result = 0;

    if (data_files_path(path, files, 0, err) < 0 ||
        read_file_start(path, RECOGNISED_BYTES, &start, err) < 0)
        result = -1;
    else if (recognise_picture(&start))
        files->form = FORM_IMAGES;
    else if (image_format_of(buffer_text(&start), start.size) == IMAGE_NPY)
        files->form = FORM_ARRAYS;
    else if (idx_recognises(path))
        files->form = FORM_IDX;
    else if (name_form(path) == FORM_IMAGES || name_form(path) == FORM_ARRAYS)
        files->form = name_form(path); /* whose reader can say what is wrong with it */
    else
        result = recognise_archive(files, path, settings, reporter, err);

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

int recognise_form(struct data_files *files, const struct pack_settings *settings,
                   struct reporter *reporter, struct pt_error *err)
{
    files->form = pack_settings_form(settings);
    if (files->form != DATA_FORMS)
        return 0;
    if (files->is_one_file)
        return recognise_file(files, settings, reporter, err);

    files->form = recognise_names(files);
    return 0;
}
