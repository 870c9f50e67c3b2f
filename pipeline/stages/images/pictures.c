/* Files of single pictures, in folders or in archives. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/images/array_file.h"
#include "pipeline/stages/images/folders.h"
#include "pipeline/stages/images/recognition.h"
#include "pipeline/stages/packing/archive.h"
#include "pipeline/stages/packing/spool.h"

struct passed {
    int64_t count;
    struct buffer first; /* its name */
};

struct pictures {
    struct collection collection;
    struct collection_request request;
    bool are_archived;
    struct buffer list;   /* of struct picture */
    struct output *spool; /* NULL unless some had to be unpacked */

    /* For the survey. */
    int64_t file;
    struct buffer start;
    bool knows_axes;
    struct passed others;
    struct passed links;
};

static struct picture *list_of(const struct pictures *pictures)
{
    return (struct picture *)(void *)pictures->list.data;
}

static int64_t count_listed(const struct pictures *pictures)
{
    return (int64_t)(pictures->list.size / sizeof(struct picture));
}

static int add(struct pictures *pictures, const char *name, struct picture picture,
               struct pt_error *err)
{
    picture.file = pictures->file;
    picture.spool_offset = -1;
    picture.name = memory_copy_string(name, err);
    if (picture.name == NULL)
        return -1;

    buffer_append(&pictures->list, &picture, sizeof picture);
    if (buffer_check(&pictures->list, err) == 0)
        return 0;

    free(picture.name);
    return -1;
}

static int pass_over(struct passed *passed, const char *name)
{
    if (passed->count++ == 0)
        buffer_print(&passed->first, "%s", name);
    return 0;
}

/* A file with a picture's name has to be one, and any other is one if it starts like one. Arrays
 * count only if the recipe names the form, since they would else be taken for a sequence. */
static bool has_pictures_name(const struct pictures *pictures, const char *name)
{
    enum data_form form = name_form(name);

    return form == FORM_IMAGES || (form == FORM_ARRAYS && pictures->request.settings->form != NULL);
}

/* The first array decides the axes of all, unless the recipe does. */
static bool decides_axes(const struct pictures *pictures, const char *name)
{
    return !pictures->knows_axes && name_form(name) == FORM_ARRAYS &&
           has_pictures_name(pictures, name);
}

/* How much of the file's start survey_start needs. */
static size_t count_start_bytes(const struct pictures *pictures, const char *name)
{
    if (decides_axes(pictures, name))
        return NPY_MOST_HEADER_BYTES;
    return has_pictures_name(pictures, name) ? 0 : RECOGNISED_BYTES;
}

static int survey_start(struct pictures *pictures, const char *name, struct picture picture,
                        struct pt_error *err)
{
    if (!has_pictures_name(pictures, name) && !recognise_picture(&pictures->start))
        return pass_over(&pictures->others, name);

    if (decides_axes(pictures, name)) {
        pictures->collection.channels_first = array_starts_channels_first(&pictures->start);
        pictures->knows_axes = true;
    }
    return add(pictures, name, picture, err);
}

static int survey_file(struct pictures *pictures, const char *path, struct pt_error *err)
{
    const char *name = pictures->request.files->names[pictures->file];
    size_t size = count_start_bytes(pictures, name);

    if (size > 0 && read_file_start(path, size, &pictures->start, err) < 0)
        return -1;
    return survey_start(pictures, name, (struct picture){.split = SPLIT_UNNAMED}, err);
}

static int survey_member(void *context, const struct archive_member *member, struct pt_error *err)
{
    struct pictures *pictures = context;
    const struct data_files *files = pictures->request.files;
    const char *name = name_without_anchor(member->name);
    struct picture picture = {
        .place = member->place,
        .offset = member->offset,
        .size = member->size,
        .split = files->count > 1 ? name_split(files->names[pictures->file]) : SPLIT_UNNAMED,
    };

    if (name_is_stray(name))
        return 0;
    if (member->is_link)
        return pass_over(&pictures->links, name);
    if (archive_member_read(member, count_start_bytes(pictures, name), &pictures->start, err) < 0)
        return -1;
    return survey_start(pictures, name, picture, err);
}

static int list_pictures(struct pictures *pictures, struct pt_error *err)
{
    const struct data_files *files = pictures->request.files;
    struct reporter *reporter = pictures->request.job->reporter;
    char path[PATH_MAX];
    int result = 0;

    for (; result == 0 && pictures->file < files->count; pictures->file++) {
        if (data_files_path(path, files, pictures->file, err) < 0)
            return -1;

        result = pictures->are_archived
                     ? archive_visit(path, reporter, survey_member, pictures, err)
                     : survey_file(pictures, path, err);
        reporter_bytes_moved(reporter, 1);
    }
    return result;
}

static int survey(struct pictures *pictures, struct pt_error *err)
{
    struct reporter *teller = stage_teller(pictures->request.job);

    if (list_pictures(pictures, err) < 0)
        return -1;

    const char *first_other = buffer_text(&pictures->others.first);

    if (pictures->links.count > 0)
        reporter_warn(teller,
                      "links in archives are passed over: %" PRId64
                      ", from %s; to keep them, unpack and name the folder",
                      pictures->links.count, buffer_text(&pictures->links.first));

    if (count_listed(pictures) == 0 && pictures->are_archived &&
        name_form(first_other) == FORM_ARRAYS)
        return pt_reject(err,
                         "%s: holds arrays such as %.200s; unzip them and name the .npy files, or "
                         "set 'form' to \"archives\" if each is one image",
                         pictures->request.settings->data, first_other);
    if (count_listed(pictures) == 0)
        return pt_reject(err, "%s: holds no JPEG, PNG or BMP image%s%.200s; name other data",
                         pictures->request.settings->data,
                         pictures->others.count > 0 ? ", only files such as " : "", first_other);

    if (pictures->others.count > 0)
        reporter_tell(teller, "files that are no images are passed over: %" PRId64 ", from %s",
                      pictures->others.count, first_other);
    return folders_arrange(list_of(pictures), count_listed(pictures), &pictures->collection, teller,
                           err);
}

static int unpack(struct pictures *pictures, struct spooled_member *members, size_t count,
                  struct pt_error *err)
{
    const struct collection_request *request = &pictures->request;

    reporter_phase(request->job->reporter, "unpacking");
    pictures->spool = spool_create(request->job, err);
    if (pictures->spool == NULL)
        return -1;
    return spool_members(pictures->spool, request->files->folder, members, count,
                         request->job->reporter, err);
}

static int prepare(struct collection *collection, const bool *wanted, struct pt_error *err)
{
    struct pictures *pictures = (struct pictures *)collection;
    int64_t count = collection->counts[SPLIT_TRAINING] + collection->counts[SPLIT_VALIDATION];
    struct spooled_member *members = memory_allocate((size_t)count, sizeof *members, err);
    size_t packed = 0;

    if (members == NULL)
        return -1;

    for (int64_t i = 0; i < count; i++) {
        struct picture *picture = &list_of(pictures)[i];
        const char *archive = pictures->request.files->names[picture->file];

        if (wanted[i] && picture->offset < 0 && picture->size <= MOST_PICTURE_BYTES)
            members[packed++] = (struct spooled_member){archive, picture->place,
                                                        &picture->spool_offset, &picture->size};
    }

    int outcome = packed > 0 ? unpack(pictures, members, packed, err) : STAGE_DONE;

    free(members);
    return outcome;
}

static int check_size(int64_t size, struct pt_error *err)
{
    if (size > MOST_PICTURE_BYTES)
        return pt_reject(err, "has more than 1 GiB, which is too much for an image; remove it");
    return 0;
}

static int read_range(int descriptor, const char *path, int64_t offset, int64_t size,
                      struct buffer *out, struct pt_error *err)
{
    if (check_size(size, err) < 0)
        return -1;

    void *data = buffer_extend(out, (size_t)size);

    if (buffer_check(out, err) < 0)
        return -1;
    return file_read_at(descriptor, path, data, (size_t)size, offset, err);
}

static int read_content(const struct pictures *pictures, const struct picture *picture,
                        struct buffer *out, struct pt_error *err)
{
    char path[PATH_MAX];
    bool is_spooled = picture->offset < 0;
    int64_t size;

    if (check_size(picture->size, err) < 0 ||
        data_files_path(path, pictures->request.files, picture->file, err) < 0)
        return -1;

    int descriptor =
        file_open(is_spooled ? output_growing_path(pictures->spool) : path, &size, err);

    if (descriptor < 0)
        return -1;

    int result = read_range(descriptor, path, is_spooled ? picture->spool_offset : picture->offset,
                            pictures->are_archived ? picture->size : size, out, err);

    close(descriptor);
    return result;
}

static int read_sample(struct collection *collection, int64_t index, struct raw_sample *sample,
                       struct pt_error *err)
{
    const struct pictures *pictures = (const struct pictures *)collection;
    const struct picture *picture = &list_of(pictures)[index];
    const char *file = pictures->request.files->names[picture->file];

    sample->class = picture->class;
    if (pictures->are_archived)
        snprintf(sample->name, sizeof sample->name, "%s: %s", file, picture->name);
    else
        snprintf(sample->name, sizeof sample->name, "%s", file);
    return read_content(pictures, picture, &sample->file, err);
}

/* A lone archive's images are named as in the folder that it was made of. */
static size_t count_unlisted_bytes(const struct pictures *pictures)
{
    const struct data_files *files = pictures->request.files;
    const char *first = list_of(pictures)[0].name;
    size_t top_folder = strchr(first, '/') != NULL ? strcspn(first, "/") + 1 : 0;

    if (!pictures->are_archived || files->count > 1)
        return 0;

    for (int64_t i = 1; i < count_listed(pictures); i++)
        if (strncmp(list_of(pictures)[i].name, first, top_folder) != 0)
            top_folder = 0;
    return strlen(files->names[0]) + strlen(": ") + top_folder;
}

static void destroy(struct collection *collection)
{
    struct pictures *pictures = (struct pictures *)collection;

    for (int64_t i = 0; i < count_listed(pictures); i++)
        free(list_of(pictures)[i].name);

    output_destroy(pictures->spool);
    buffer_free(&collection->class_names);
    buffer_free(&pictures->list);
    buffer_free(&pictures->start);
    buffer_free(&pictures->others.first);
    buffer_free(&pictures->links.first);
    free(pictures);
}

struct collection *collect_pictures(const struct collection_request *request, struct pt_error *err)
{
    struct pictures *pictures = memory_allocate(1, sizeof *pictures, err);

    if (pictures == NULL)
        return NULL;

    pictures->request = *request;
    pictures->are_archived = request->form == FORM_ARCHIVES;
    pictures->knows_axes = request->settings->axes != NULL;
    pictures->collection = (struct collection){
        .channels_first = pack_settings_channels_first(request->settings),
        .prepare = pictures->are_archived ? prepare : NULL,
        .read = read_sample,
        .destroy = destroy,
    };

    if (survey(pictures, err) < 0) {
        destroy(&pictures->collection);
        return NULL;
    }

    pictures->collection.unlisted_bytes = count_unlisted_bytes(pictures);
    return &pictures->collection;
}
