/* Videos without annotations, in folders or archives. Each is one clip. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/text.h"
#include "pipeline/stages/clips/survey.h"
#include "pipeline/stages/text/lines.h"

#define CAPTION_ENDING ".txt"
#define MOST_CAPTION_BYTES (1 << 20)

struct listing {
    struct survey *survey;
    struct buffer captions; /* of the clip at hand */
    int64_t named_count;    /* of the clips whose caption is their name */
    struct buffer example;

    /* The archive at hand, whose texts may come before or after their videos. */
    const char *archive;
    struct buffer texts; /* their bytes, end to end */
    struct buffer spans; /* of struct span: where each lies in those */
    struct map stems;    /* from the hash of a name without its ending, to a span */
    struct buffer content;

    int64_t other_count;
    struct buffer first_other;
};

static void pass_over(struct listing *listing, const char *name)
{
    if (!name_ends_with(name, CAPTION_ENDING) && listing->other_count++ == 0)
        buffer_print(&listing->first_other, "%s", name);
}

/* Takes over the lines, which may be NULL. */
static int read_captions(struct listing *listing, struct lines *lines, struct pt_error *err)
{
    struct line line;
    int status = lines != NULL ? 1 : -1;

    while (status > 0 && (status = lines_next(lines, &line, err)) > 0)
        captions_append(&listing->captions, line.text);

    lines_close(lines);
    return status;
}

static void caption_from_name(struct listing *listing, const char *path)
{
    struct buffer *caption = &listing->captions;
    const char *name = path_name(path);
    const char *end = name + name_stem_size(name);

    while ((name += strspn(name, "_- \n")) < end) {
        size_t size = strcspn(name, "_- \n");

        if (size > (size_t)(end - name))
            size = (size_t)(end - name);
        buffer_print(caption, "%s", caption->size > 0 ? " " : "");
        text_append_printable(caption, name, size);
        name += size;
    }

    if (listing->named_count++ == 0)
        buffer_print(&listing->example, "%s gives \"%s\"", path_name(path), buffer_text(caption));
}

/* An empty text leaves the clip without a caption, since a name would hide that one was lost. */
static int add_clip(struct listing *listing, int32_t video, bool has_text, struct pt_error *err)
{
    struct survey *survey = listing->survey;
    const char *name = library_text(&survey->library, library_video(&survey->library, video)->name);

    if (!has_text)
        caption_from_name(listing, name);
    if (buffer_check(&listing->captions, err) < 0)
        return -1;

    struct clip_facts facts = {.name = name, .captions = buffer_text(&listing->captions)};
    int result = survey_add(survey, survey_start_clip(survey, video), facts, err);

    buffer_truncate(&listing->captions, 0);
    return result;
}

static int list_file(struct listing *listing, const char *name, struct pt_error *err)
{
    struct library *library = &listing->survey->library;
    int32_t video = library_add_file(library, name, err);
    char text[PATH_MAX];
    char path[PATH_MAX];

    if (video < 0 ||
        path_format(text, err, "%.*s" CAPTION_ENDING, (int)name_stem_size(name), name) < 0 ||
        path_absolute(path, library->folder, text, err) < 0)
        return -1;

    bool has_text = access(path, F_OK) == 0;

    if (has_text) {
        library_note_source(library, text);
        if (read_captions(listing, lines_open(path, err), err) < 0)
            return -1;
    }
    return add_clip(listing, video, has_text, err);
}

static int keep_text(struct listing *listing, const struct archive_member *member,
                     struct pt_error *err)
{
    const char *name = name_without_anchor(member->name);
    uint64_t stem = hash_bytes(name, strlen(name) - strlen(CAPTION_ENDING));
    struct span span = {(int64_t)listing->texts.size, member->size};

    if (archive_member_read(member, MOST_CAPTION_BYTES, &listing->content, err) < 0 ||
        map_set(&listing->stems, stem, (int32_t)(listing->spans.size / sizeof span), err) < 0)
        return -1;

    span.count = (int64_t)listing->content.size;
    buffer_append(&listing->texts, buffer_text(&listing->content), listing->content.size);
    buffer_append(&listing->spans, &span, sizeof span);
    return buffer_check(&listing->texts, err) < 0 ? -1 : buffer_check(&listing->spans, err);
}

static int list_member(void *context, const struct archive_member *member, struct pt_error *err)
{
    struct listing *listing = context;
    struct library *library = &listing->survey->library;

    if (name_is_stray(member->name))
        return 0;
    if (!member->is_link && name_is_video(member->name))
        return library_add_member(library, listing->archive, member, err) < 0 ? -1 : 0;
    if (!member->is_link && name_ends_with(member->name, CAPTION_ENDING) &&
        member->size <= MOST_CAPTION_BYTES)
        return keep_text(listing, member, err);

    pass_over(listing, member->name);
    return 0;
}

/* Through a file in memory, so that it is read as any text file is. */
static int read_kept_text(struct listing *listing, struct span span, const char *name,
                          struct pt_error *err)
{
    int descriptor = memfd_create("caption", MFD_CLOEXEC);
    int result;

    if (descriptor < 0)
        return pt_fail_errno(err, "cannot make room for %s", name);

    if (pwrite(descriptor, buffer_text(&listing->texts) + span.first, (size_t)span.count, 0) !=
        span.count)
        result = pt_fail_errno(err, "cannot make room for %s", name);
    else
        result = read_captions(listing, lines_open_descriptor(descriptor, name, err), err);

    close(descriptor);
    return result;
}

static int add_member_clip(struct listing *listing, int32_t video, struct pt_error *err)
{
    const struct library *library = &listing->survey->library;
    const char *name = library_text(library, library_video(library, video)->name);
    const char *member = name + strlen(listing->archive) + 1;
    int32_t text = map_get(&listing->stems, hash_bytes(member, name_stem_size(member)));
    const struct span *spans = (const void *)listing->spans.data;
    char path[PATH_MAX];

    if (text != MAP_ABSENT && (path_format(path, err, "%s/%.*s" CAPTION_ENDING, library->folder,
                                           (int)name_stem_size(name), name) < 0 ||
                               read_kept_text(listing, spans[text], path, err) < 0))
        return -1;
    return add_clip(listing, video, text != MAP_ABSENT, err);
}

static int list_archive(struct listing *listing, const char *name, struct pt_error *err)
{
    struct survey *survey = listing->survey;
    int32_t first = library_count(&survey->library);
    char path[PATH_MAX];

    library_note_source(&survey->library, name);
    if (survey->job == NULL)
        return 0;

    listing->archive = name;
    buffer_truncate(&listing->texts, 0);
    buffer_truncate(&listing->spans, 0);
    map_free(&listing->stems);
    if (path_absolute(path, survey->files.folder, name, err) < 0 ||
        archive_visit(path, survey->job->reporter, list_member, listing, err) < 0)
        return -1;

    for (int32_t video = first; video < library_count(&survey->library); video++)
        if (add_member_clip(listing, video, err) < 0)
            return -1;
    return 0;
}

/* By majority, so that an archive beside the videos that came out of it does not double them. */
static bool reads_archives(const struct data_files *files)
{
    int64_t lead = 0;

    for (int64_t i = 0; i < files->count; i++)
        lead += (int64_t)name_is_archive(files->names[i]) - name_is_video(files->names[i]);
    return lead > 0;
}

static int list_all(struct listing *listing, struct pt_error *err)
{
    const struct data_files *files = &listing->survey->files;
    bool are_archived = reads_archives(files);
    int result = 0;

    for (int64_t i = 0; result == 0 && i < files->count; i++) {
        const char *name = files->names[i];

        if (are_archived && name_is_archive(name))
            result = list_archive(listing, name, err);
        else if (!are_archived && (name_is_video(name) || files->is_one_file))
            result = list_file(listing, name, err);
        else
            pass_over(listing, name);
    }
    return result;
}

static int conclude(const struct listing *listing, struct pt_error *err)
{
    const struct survey *survey = listing->survey;
    const char *first_other = buffer_text(&listing->first_other);

    if (survey->job != NULL && survey_count(survey) == 0)
        return pt_reject(err,
                         "%s: holds no video%s%.200s; name videos such as .mp4 or .mkv files, tar "
                         "files of them, or annotations",
                         survey->settings->data,
                         listing->other_count > 0 ? ", only files such as " : "", first_other);

    if (listing->other_count > 0)
        reporter_tell(survey_teller(survey), "other files are passed over: %" PRId64 ", from %s",
                      listing->other_count, first_other);
    if (listing->named_count > 0)
        reporter_tell(survey_teller(survey),
                      "%" PRId64 " of %" PRId64 " videos have no annotation and no " CAPTION_ENDING
                      " file, so their names are their captions: %s",
                      listing->named_count, survey_count(survey), buffer_text(&listing->example));
    return 0;
}

static int list(struct survey *survey, bool is_certain, struct pt_error *err)
{
    struct listing listing = {.survey = survey};

    (void)is_certain;
    if (survey->settings->videos != NULL)
        return pt_reject(
            err, "'videos' is only for annotations; remove it, and name the videos in 'data'");

    int result = list_all(&listing, err) < 0 ? -1 : conclude(&listing, err);

    buffer_free(&listing.captions);
    buffer_free(&listing.example);
    buffer_free(&listing.texts);
    buffer_free(&listing.spans);
    map_free(&listing.stems);
    buffer_free(&listing.content);
    buffer_free(&listing.first_other);
    return result;
}

const struct clip_form videos_form = {.list = list};
