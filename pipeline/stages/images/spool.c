#include "pipeline/stages/images/spool.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "pipeline/stages/images/archive.h"

struct pending {
    int64_t file;
    int64_t place;
    struct picture *picture;
};

struct spooling {
    const struct collection_request *request;
    const struct pending *next;
    const struct pending *end;
    int64_t file; /* the archive that is being read */
    struct output *output;
    struct buffer content;
};

static int compare_pending(const void *one, const void *other)
{
    const struct pending *first = one;
    const struct pending *second = other;

    if (first->file != second->file)
        return first->file < second->file ? -1 : 1;
    return (first->place > second->place) - (first->place < second->place);
}

static bool wants_more(const struct spooling *spooling)
{
    return spooling->next < spooling->end && spooling->next->file == spooling->file;
}

static int copy_member(void *context, const struct archive_member *member, struct pt_error *err)
{
    struct spooling *spooling = context;
    struct buffer *content = &spooling->content;

    if (!wants_more(spooling) || reporter_asked_to_leave(spooling->request->job->reporter))
        return ARCHIVE_ENOUGH;
    if (member->place != spooling->next->place)
        return 0;
    if (archive_member_read(member, MOST_PICTURE_BYTES, content, err) < 0)
        return -1;

    struct picture *picture = (spooling->next++)->picture;

    picture->spool_offset = output_size(spooling->output);
    picture->size = (int64_t)content->size;
    return output_write(spooling->output, buffer_text(content), content->size, err);
}

static int copy_members(struct spooling *spooling, struct pt_error *err)
{
    struct reporter *reporter = spooling->request->job->reporter;
    char path[PATH_MAX];

    while (spooling->next < spooling->end) {
        spooling->file = spooling->next->file;
        if (data_files_path(path, spooling->request->files, spooling->file, err) < 0 ||
            archive_visit(path, reporter, copy_member, spooling, err) < 0)
            return -1;

        if (reporter_asked_to_leave(reporter))
            return STAGE_LEFT;
        if (wants_more(spooling))
            return pt_reject(err, "%s: changed while it was read; submit again", path);
    }
    return STAGE_DONE;
}

static int write_spool(struct spooling *spooling, int *descriptor, struct pt_error *err)
{
    const struct stage_job *job = spooling->request->job;
    char path[PATH_MAX];

    reporter_phase(job->reporter, "unpacking");
    if (path_format(path, err, "%s/.spool-%d", job->output, job->rank) < 0)
        return -1;

    spooling->output = output_create(path, err);

    int outcome = spooling->output != NULL ? copy_members(spooling, err) : -1;

    if (outcome != STAGE_DONE)
        return outcome;
    if (output_finish(spooling->output, err) < 0)
        return -1;

    *descriptor = file_open(path, NULL, err);
    return *descriptor < 0 ? -1 : path_remove(path, err);
}

int spool_pictures(const struct collection_request *request, struct picture *pictures,
                   const bool *wanted, int64_t count, int *descriptor, struct pt_error *err)
{
    struct pending *pending = memory_allocate((size_t)count, sizeof *pending, err);
    size_t pending_count = 0;

    if (pending == NULL)
        return -1;

    for (int64_t i = 0; i < count; i++) {
        struct picture *picture = &pictures[i];

        if (wanted[i] && picture->offset < 0 && picture->size <= MOST_PICTURE_BYTES)
            pending[pending_count++] = (struct pending){picture->file, picture->place, picture};
    }
    qsort(pending, pending_count, sizeof *pending, compare_pending);

    struct spooling spooling = {
        .request = request, .next = pending, .end = pending + pending_count};
    int outcome = pending_count > 0 ? write_spool(&spooling, descriptor, err) : STAGE_DONE;

    output_destroy(spooling.output);
    buffer_free(&spooling.content);
    free(pending);
    return outcome;
}
