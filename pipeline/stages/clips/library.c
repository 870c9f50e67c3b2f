#include "pipeline/stages/clips/library.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"

#define MOST_VIDEOS (1 << 30)
/* In a map, for a name that several videos have. */
#define SEVERAL MOST_VIDEOS

/* The decoder goes by content. These only tell videos from the other files of a folder. */
static const char *const video_endings[] = {
    ".mp4",  ".m4v", ".mov", ".qt",   ".mkv", ".webm", ".avi", ".mpg",
    ".mpeg", ".ts",  ".mts", ".m2ts", ".vob", ".flv",  ".wmv", ".asf",
    ".3gp",  ".3g2", ".ogv", ".mxf",  ".y4m", ".gif",  NULL,
};

bool name_is_video(const char *name)
{
    return name_ends_with_any(name, video_endings);
}

size_t name_stem_size(const char *name)
{
    if (!name_is_video(name) && !name_is_archive(name))
        return strlen(name);

    size_t size = (size_t)(strrchr(name, '.') - name);
    size_t tar = strlen(".tar");

    return size > tar && strncasecmp(name + size - tar, ".tar", tar) == 0 ? size - tar : size;
}

static struct reporter *reporter_of(const struct library *library)
{
    return library->job != NULL ? library->job->reporter : NULL;
}

static size_t keep_text(struct library *library, const char *text)
{
    size_t offset = library->texts.size;

    buffer_append(&library->texts, text, strlen(text) + 1);
    return offset;
}

static int32_t add(struct library *library, struct video video, struct pt_error *err)
{
    if (library_count(library) == MOST_VIDEOS)
        return pt_reject(err, "there are more than %d videos; divide the data", MOST_VIDEOS);

    reporter_bytes_moved(reporter_of(library), 1);
    buffer_append(&library->videos, &video, sizeof video);
    if (buffer_check(&library->texts, err) < 0 || buffer_check(&library->videos, err) < 0)
        return -1;
    return library_count(library) - 1;
}

static int32_t add_unfound(struct library *library, enum video_kind kind, const char *name,
                           struct pt_error *err)
{
    size_t text = keep_text(library, name);

    return add(library, (struct video){text, text, .kind = kind}, err);
}

/* Returns -1 unless the name leads to a regular file. */
static int64_t measure_file(const struct library *library, const char *name)
{
    struct pt_error ignored;
    struct stat status;
    char path[PATH_MAX];

    if (path_absolute(path, library->folder, name, &ignored) < 0 || stat(path, &status) < 0)
        return -1;
    return S_ISREG(status.st_mode) ? status.st_size : -1;
}

void library_note_source(struct library *library, const char *name)
{
    buffer_append(&library->sources, name, strlen(name) + 1);
}

static int32_t add_measured(struct library *library, const char *name, int64_t size,
                            struct pt_error *err)
{
    enum video_kind kind = name_is_archive(name) ? VIDEO_OWN_ARCHIVE : VIDEO_FILE;
    size_t text = keep_text(library, name);

    if (library->job == NULL)
        library_note_source(library, name);
    return add(library, (struct video){text, text, size, .kind = kind}, err);
}

int32_t library_add_file(struct library *library, const char *name, struct pt_error *err)
{
    int64_t size = measure_file(library, name);

    return size < 0 ? add_unfound(library, VIDEO_MISSING, name, err)
                    : add_measured(library, name, size, err);
}

int32_t library_add_member(struct library *library, const char *archive,
                           const struct archive_member *member, struct pt_error *err)
{
    struct video video = {.size = member->size,
                          .place = member->place,
                          .offset = member->offset,
                          .kind = VIDEO_MEMBER};

    video.file = keep_text(library, archive);
    video.name = library->texts.size;
    buffer_print(&library->texts, "%s/%s%c", archive, name_without_anchor(member->name), '\0');
    return add(library, video, err);
}

static int add_alias(struct map *map, const char *text, size_t size, int32_t value,
                     struct pt_error *err)
{
    uint64_t key = hash_bytes(text, size);

    return map_set(map, key, map_get(map, key) == MAP_ABSENT ? value : SEVERAL, err);
}

/* "a/b.mp4" also goes by "a/b", "b.mp4" and "b". */
static int add_aliases(struct map *map, const char *name, int32_t value, struct pt_error *err)
{
    for (const char *tail = name;; tail++) {
        if (add_alias(map, tail, strlen(tail), value, err) < 0 ||
            add_alias(map, tail, name_stem_size(tail), value, err) < 0)
            return -1;

        tail = strchr(tail, '/');
        if (tail == NULL)
            return 0;
    }
}

/* The map of files leads into the listing, so that only those that are named become videos. */
static int list(struct library *library, struct pt_error *err)
{
    struct data_files *listing = &library->listing;

    if (library->is_listed)
        return 0;

    library->is_listed = true;
    if (data_files_list(listing, library->where, library->job, err) < 0)
        return -1;

    data_files_tidy(listing);
    for (int32_t i = 0; i < listing->count; i++)
        if (name_is_video(listing->names[i]) &&
            add_aliases(&library->files, listing->names[i], i, err) < 0)
            return -1;
    return 0;
}

struct scan {
    struct library *library;
    const char *archive;
};

static int add_scanned(void *context, const struct archive_member *member, struct pt_error *err)
{
    const struct scan *scan = context;
    struct library *library = scan->library;

    if (member->is_link || !name_is_video(member->name) || name_is_stray(member->name))
        return 0;

    int32_t number = library_add_member(library, scan->archive, member, err);

    if (number < 0)
        return -1;
    return add_aliases(&library->members,
                       library_text(library, library_video(library, number)->name), number, err);
}

static int read_archives(struct library *library, struct pt_error *err)
{
    const struct data_files *listing = &library->listing;
    char path[PATH_MAX];

    if (library->are_archives_read)
        return 0;

    library->are_archives_read = true;
    for (int64_t i = 0; i < listing->count; i++) {
        struct scan scan = {library, listing->names[i]};

        if (!name_is_archive(scan.archive))
            continue;
        if (library->job == NULL)
            library_note_source(library, scan.archive);
        else if (data_files_path(path, listing, i, err) < 0 ||
                 archive_visit(path, reporter_of(library), add_scanned, &scan, err) < 0)
            return -1;
    }
    return 0;
}

/* The two readings of an annotation's name. They are the same unless it has a subfolder. */
struct question {
    const char *near;
    const char *plain;
};

static int32_t look_up(const struct map *map, struct question question)
{
    int32_t found = map_get(map, hash_bytes(question.near, strlen(question.near)));

    return found != MAP_ABSENT ? found
                               : map_get(map, hash_bytes(question.plain, strlen(question.plain)));
}

/* A file is one video, however the annotations spell it. */
static int32_t find_file(struct library *library, const char *name, int64_t size,
                         struct pt_error *err)
{
    uint64_t key = hash_bytes(name, strlen(name));
    int32_t number = map_get(&library->asked, key);

    if (number != MAP_ABSENT)
        return number;

    number =
        size < 0 ? library_add_file(library, name, err) : add_measured(library, name, size, err);
    return number < 0 || map_set(&library->asked, key, number, err) < 0 ? -1 : number;
}

static int32_t search(struct library *library, struct question question, struct pt_error *err)
{
    if (list(library, err) < 0)
        return -1;

    int32_t found = look_up(&library->files, question);

    if (found != MAP_ABSENT && found != SEVERAL)
        return find_file(library, library->listing.names[found], -1, err);

    if (found == MAP_ABSENT && read_archives(library, err) < 0)
        return -1;
    if (found == MAP_ABSENT)
        found = look_up(&library->members, question);
    if (found != MAP_ABSENT && found != SEVERAL)
        return found;
    return add_unfound(library, found == SEVERAL ? VIDEO_AMBIGUOUS : VIDEO_MISSING, question.plain,
                       err);
}

static int32_t answer(struct library *library, struct question question, struct pt_error *err)
{
    if (library->where == NULL)
        return add_unfound(library, VIDEO_MISSING, question.plain, err);

    int64_t size = measure_file(library, question.near);

    if (size >= 0)
        return find_file(library, question.near, size, err);

    size = measure_file(library, question.plain);
    if (size >= 0)
        return find_file(library, question.plain, size, err);

    /* Where each video has its own tar, one that is lost must not have all the others read. */
    if (name_is_archive(question.plain))
        return add_unfound(library, VIDEO_MISSING, question.plain, err);
    return search(library, question, err);
}

static bool is_url(const char *name)
{
    const char *rest = name;

    while (isalnum((unsigned char)*rest) || *rest == '+' || *rest == '-' || *rest == '.')
        rest++;
    return rest > name && text_starts_with(rest, "://");
}

static int spell_plainly(char plain[PATH_MAX], const char *name, struct pt_error *err)
{
    if (strlen(name) >= PATH_MAX / 2)
        return pt_reject(err, "'%.60s...' is too long to name a file; check 'video_column'", name);

    memcpy(plain, name, strlen(name) + 1);
    name_turn_slashes(plain);
    while (text_starts_with(plain, "./"))
        memmove(plain, plain + 2, strlen(plain + 2) + 1);
    return 0;
}

int32_t library_find(struct library *library, const char *near, const char *name,
                     struct pt_error *err)
{
    char plain[PATH_MAX];
    char nearby[PATH_MAX];

    if (is_url(name))
        return pt_reject(err,
                         "%.300s is a URL, and only local files are opened; download the video, "
                         "and name its file",
                         name);
    if (spell_plainly(plain, name, err) < 0 ||
        path_format(nearby, err, "%s%s", plain[0] == '/' ? "" : near, plain) < 0)
        return -1;

    uint64_t key = hash_bytes(nearby, strlen(nearby));
    int32_t number = map_get(&library->asked, key);

    if (number != MAP_ABSENT)
        return number;

    number = answer(library, (struct question){nearby, plain}, err);
    return number < 0 || map_set(&library->asked, key, number, err) < 0 ? -1 : number;
}

int32_t library_find_stills(struct library *library, const char *name, struct pt_error *err)
{
    uint64_t key = hash_bytes(name, strlen(name));
    int32_t number = map_get(&library->asked, key);

    if (number != MAP_ABSENT)
        return number;

    number = add_unfound(library, VIDEO_STILLS, name, err);
    return number < 0 || map_set(&library->asked, key, number, err) < 0 ? -1 : number;
}

bool library_add_still(struct library *library, int32_t number, const char *name)
{
    int64_t size = library->where != NULL ? measure_file(library, name) : -1;

    if (size < 0)
        return false;

    if (library->job == NULL)
        library_note_source(library, name);
    library_video(library, number)->size += size;
    return true;
}

int library_check(const struct library *library, int32_t number, struct pt_error *err)
{
    enum video_kind kind = library_video(library, number)->kind;

    if (kind == VIDEO_MISSING)
        return pt_reject(err, "there is no such video; correct its name, or set 'videos' to the "
                              "folder or tar files that hold it");
    if (kind == VIDEO_AMBIGUOUS)
        return pt_reject(
            err, "several videos have this name; add its folder, its tar file or its ending");
    return 0;
}

struct own_search {
    const char *archive; /* without folders */
    struct archive_member found;
    int64_t videos;
};

static int consider_member(void *context, const struct archive_member *member, struct pt_error *err)
{
    struct own_search *search = context;
    const char *name = path_name(member->name);
    size_t size = name_stem_size(name);

    (void)err;
    if (member->is_link || !name_is_video(name) || name_is_stray(member->name))
        return 0;

    bool is_namesake =
        size == name_stem_size(search->archive) && strncmp(name, search->archive, size) == 0;

    search->found = *member;
    search->videos = is_namesake ? 1 : search->videos + 1;
    return is_namesake ? ARCHIVE_ENOUGH : 0;
}

int library_open_own_archive(struct library *library, int32_t number, struct pt_error *err)
{
    struct video *video = library_video(library, number);
    const char *file = library_text(library, video->file);
    struct own_search search = {.archive = path_name(file)};
    char path[PATH_MAX];

    if (path_absolute(path, library->folder, file, err) < 0 ||
        archive_visit(path, reporter_of(library), consider_member, &search, err) < 0)
        return -1;
    if (search.videos != 1)
        return pt_reject(err, "has no member %.*s.mp4, and %s; name the video itself",
                         (int)name_stem_size(search.archive), search.archive,
                         search.videos == 0 ? "no other video" : "several other videos");

    video->kind = VIDEO_MEMBER;
    video->size = search.found.size;
    video->place = search.found.place;
    video->offset = search.found.offset;
    return 0;
}

int library_note_all(struct library *library, struct pt_error *err)
{
    if (list(library, err) < 0)
        return -1;

    data_files_append_names(&library->listing, &library->sources);
    return 0;
}

void library_free(struct library *library)
{
    buffer_free(&library->videos);
    buffer_free(&library->texts);
    buffer_free(&library->sources);
    data_files_free(&library->listing);
    map_free(&library->asked);
    map_free(&library->files);
    map_free(&library->members);
}
