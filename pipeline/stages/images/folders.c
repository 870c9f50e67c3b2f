#include "pipeline/stages/images/folders.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* A part of a path. */
struct word {
    const char *text; /* NULL for none */
    size_t size;
};

struct membership {
    struct word class;
    struct picture *picture;
};

static struct word folder_at(const char *name, int depth)
{
    for (const char *slash; (slash = strchr(name, '/')) != NULL; name = slash + 1)
        if (depth-- == 0)
            return (struct word){name, (size_t)(slash - name)};
    return (struct word){0};
}

static int compare_words(struct word first, struct word second)
{
    int order =
        memcmp(first.text, second.text, first.size < second.size ? first.size : second.size);

    return order != 0 ? order : (first.size > second.size) - (first.size < second.size);
}

/* A lone train/ is no split, since it may well hold locomotives. */
static void divide(struct picture *pictures, int64_t count)
{
    bool is_named[SPLIT_UNNAMED + 1] = {0};

    for (int64_t i = 0; i < count; i++) {
        struct picture *picture = &pictures[i];

        picture->split_depth = -1;
        if (picture->split == SPLIT_UNNAMED)
            picture->split = name_split_of_folders(picture->name, &picture->split_depth);
        is_named[picture->split] = true;
    }

    enum data_split held_out = split_held_out(is_named);
    bool has_splits = is_named[SPLIT_TRAINING] && held_out != SPLIT_UNNAMED;

    for (struct picture *picture = pictures; picture < pictures + count; picture++) {
        if (!has_splits) {
            picture->split = SPLIT_TRAINING;
            picture->split_depth = -1;
        } else if (picture->split == held_out) {
            picture->split = SPLIT_VALIDATION;
        }
    }
}

/* By name, so that an archive gives the same shards as the folder that it was made of. */
static int compare_pictures(const void *one, const void *other)
{
    const struct picture *first = one;
    const struct picture *second = other;
    int order = strcmp(first->name, second->name);

    if (first->split != second->split)
        return first->split < second->split ? -1 : 1;
    if (order != 0)
        return order;
    if (first->file != second->file)
        return first->file < second->file ? -1 : 1;
    return (first->place > second->place) - (first->place < second->place);
}

/* The split's own folder does not count. */
static struct word class_folder(const struct picture *picture, int depth)
{
    bool is_below_split = picture->split_depth >= 0 && depth >= picture->split_depth;

    return folder_at(picture->name, depth + is_below_split);
}

static bool share_folder(const struct picture *pictures, int64_t count, int depth)
{
    struct word first = class_folder(&pictures[0], depth);

    for (int64_t i = 0; first.text != NULL && i < count; i++) {
        struct word other = class_folder(&pictures[i], depth);

        if (other.text == NULL || compare_words(first, other) != 0)
            return false;
    }
    return first.text != NULL;
}

static int compare_memberships(const void *first, const void *second)
{
    return compare_words(((const struct membership *)first)->class,
                         ((const struct membership *)second)->class);
}

/* In the order of their bytes, as torchvision's ImageFolder numbers them. */
static int number_classes(struct picture *pictures, int64_t count, int depth, struct buffer *names,
                          struct pt_error *err)
{
    struct membership *members = memory_allocate((size_t)count, sizeof *members, err);
    int64_t number = -1;

    if (members == NULL)
        return -1;

    for (int64_t i = 0; i < count; i++)
        members[i] = (struct membership){class_folder(&pictures[i], depth), &pictures[i]};
    qsort(members, (size_t)count, sizeof *members, compare_memberships);

    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || compare_memberships(&members[i - 1], &members[i]) != 0) {
            name_append_line(names, members[i].class.text, members[i].class.size);
            number++;
        }
        members[i].picture->class = number;
    }

    free(members);
    return buffer_check(names, err);
}

static int find_classes(struct picture *pictures, struct collection *collection,
                        struct reporter *teller, struct pt_error *err)
{
    int64_t count = collection->counts[SPLIT_TRAINING] + collection->counts[SPLIT_VALIDATION];
    const struct picture *loose = NULL;
    bool has_folders = false;
    int depth = 0;

    while (share_folder(pictures, collection->counts[SPLIT_TRAINING], depth))
        depth++;

    for (int64_t i = 0; i < count; i++) {
        if (class_folder(&pictures[i], depth).text != NULL)
            has_folders = true;
        else if (loose == NULL)
            loose = &pictures[i];
    }

    if (has_folders && loose != NULL)
        reporter_tell(teller, "the images get no classes, since %s is in no class's folder",
                      loose->name);

    collection->has_classes = loose == NULL;
    if (!collection->has_classes)
        return 0;
    return number_classes(pictures, count, depth, &collection->class_names, err);
}

int folders_arrange(struct picture *pictures, int64_t count, struct collection *collection,
                    struct reporter *teller, struct pt_error *err)
{
    int64_t kept = 0;

    divide(pictures, count);
    qsort(pictures, (size_t)count, sizeof *pictures, compare_pictures);

    for (; kept < count && pictures[kept].split < WRITTEN_SPLITS; kept++)
        collection->counts[pictures[kept].split]++;

    if (kept < count)
        reporter_tell(teller,
                      "images outside the folders for training and validation are left out: "
                      "%" PRId64 ", from %s",
                      count - kept, pictures[kept].name);
    return find_classes(pictures, collection, teller, err);
}
