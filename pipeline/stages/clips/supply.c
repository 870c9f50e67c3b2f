#include "pipeline/stages/clips/supply.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "pipeline/stages/packing/spool.h"

struct unpacked_video {
    int32_t video;
    int64_t offset; /* in the spool */
};

static bool is_packed(const struct video *video)
{
    return video->kind == VIDEO_MEMBER && video->offset < 0;
}

static struct spooled_member member_of(const struct library *library, int32_t number,
                                       int64_t *offset)
{
    struct video *video = library_video(library, number);

    return (struct spooled_member){library_text(library, video->file), video->place, offset,
                                   &video->size};
}

int supply_want(struct supply *supply, int32_t video, struct pt_error *err)
{
    if (!is_packed(library_video(supply->library, video)) ||
        map_get(&supply->wanted, (uint64_t)video) != MAP_ABSENT)
        return 0;

    struct unpacked_video unpacked = {.video = video};

    if (map_intern(&supply->wanted, (uint64_t)video, err) < 0)
        return -1;

    buffer_append(&supply->unpacked, &unpacked, sizeof unpacked);
    return buffer_check(&supply->unpacked, err);
}

/* Replaces the spool. */
static int unpack(const struct library *library, struct output **spool,
                  struct spooled_member *members, size_t count, struct pt_error *err)
{
    output_destroy(*spool);
    *spool = spool_create(library->job, err);
    if (*spool == NULL)
        return -1;
    return spool_members(*spool, library->folder, members, count, library->job->reporter, err);
}

int supply_unpack(struct supply *supply, struct pt_error *err)
{
    struct unpacked_video *videos = (void *)supply->unpacked.data;
    size_t count = supply->wanted.count;

    if (count == 0)
        return STAGE_DONE;

    struct spooled_member *members = memory_allocate(count, sizeof *members, err);

    if (members == NULL)
        return -1;

    for (size_t i = 0; i < count; i++)
        members[i] = member_of(supply->library, videos[i].video, &videos[i].offset);
    reporter_phase(supply->library->job->reporter, "unpacking");

    int outcome = unpack(supply->library, &supply->spool, members, count, err);

    free(members);
    return outcome;
}

static int unpack_own(const struct library *library, int32_t video, struct supply_loan *loan,
                      struct pt_error *err)
{
    if (loan->own_spool != NULL && loan->own_video == video)
        return STAGE_DONE;

    int64_t offset;
    struct spooled_member member = member_of(library, video, &offset);
    int outcome = unpack(library, &loan->own_spool, &member, 1, err);

    loan->own_video = outcome == STAGE_DONE ? video : -1;
    return outcome;
}

static int get_packed(struct supply *supply, int32_t video, struct supply_loan *loan,
                      struct video_source *source, struct pt_error *err)
{
    const struct unpacked_video *videos = (const void *)supply->unpacked.data;
    int32_t place = map_get(&supply->wanted, (uint64_t)video);
    int outcome = place == MAP_ABSENT ? unpack_own(supply->library, video, loan, err) : STAGE_DONE;

    if (outcome != STAGE_DONE)
        return outcome;

    *source = (struct video_source){
        .path = output_growing_path(place == MAP_ABSENT ? loan->own_spool : supply->spool),
        .is_part = true,
        .offset = place == MAP_ABSENT ? 0 : videos[place].offset,
        .size = library_video(supply->library, video)->size,
    };
    return STAGE_DONE;
}

int supply_get(struct supply *supply, int32_t video, struct supply_loan *loan,
               struct video_source *source, struct pt_error *err)
{
    struct library *library = supply->library;
    const struct video *found = library_video(library, video);

    if (library_check(library, video, err) < 0 ||
        (found->kind == VIDEO_OWN_ARCHIVE && library_open_own_archive(library, video, err) < 0))
        return -1;
    if (is_packed(found))
        return get_packed(supply, video, loan, source, err);

    *source =
        (struct video_source){loan->path, found->kind == VIDEO_MEMBER, found->offset, found->size};
    return path_absolute(loan->path, library->folder, library_text(library, found->file), err);
}

void supply_loan_free(struct supply_loan *loan)
{
    output_destroy(loan->own_spool);
}

void supply_free(struct supply *supply)
{
    map_free(&supply->wanted);
    buffer_free(&supply->unpacked);
    output_destroy(supply->spool);
}
