#include "pipeline/stages/corpus/label_names.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/hash.h"
#include "base/memory.h"
#include "pipeline/stages/corpus/label_file.h"

struct sort_key {
    int64_t number;
    const char *name;
};

static bool is_ascii(const char *text)
{
    while (*text != '\0' && (unsigned char)*text < 0x80)
        text++;
    return *text == '\0';
}

const char *label_names_compose(struct label_names *names, const char *name, struct pt_error *err)
{
    if (is_ascii(name))
        return name;

    free(names->composed);
    names->composed = (char *)utf8proc_NFC((const uint8_t *)name);
    if (names->composed == NULL)
        pt_fail(err, "out of memory");
    return names->composed;
}

const char *label_names_get(const struct label_names *names, int32_t id)
{
    return names->text.data + ((const size_t *)names->starts.data)[id];
}

/* The key under which the name is kept, or would be. */
static uint64_t find_key(const struct label_names *names, const char *name, int32_t *id)
{
    uint64_t key = hash_bytes(name, strlen(name));

    while ((*id = map_get(&names->ids, key)) != MAP_ABSENT &&
           strcmp(label_names_get(names, *id), name) != 0)
        key++;
    return key;
}

int32_t label_names_find(const struct label_names *names, const char *name)
{
    int32_t id;

    find_key(names, name, &id);
    return id;
}

int32_t label_names_add(struct label_names *names, const char *name, struct pt_error *err)
{
    int32_t id;
    uint64_t key = find_key(names, name, &id);

    if (id != MAP_ABSENT)
        return id;
    if (names->count == XC_MOST_LABELS)
        return pt_reject(err, "passes the limit of %d labels; use fewer", XC_MOST_LABELS);

    buffer_append(&names->starts, &names->text.size, sizeof(size_t));
    buffer_append(&names->text, name, strlen(name) + 1);
    if (buffer_check(&names->starts, err) < 0 || buffer_check(&names->text, err) < 0 ||
        map_set(&names->ids, key, names->count, err) < 0)
        return -1;
    return names->count++;
}

static int compare_keys(const void *first, const void *second)
{
    const struct sort_key *one = first;
    const struct sort_key *other = second;

    if (one->number != other->number)
        return one->number < other->number ? -1 : 1;
    return strcmp(one->name, other->name);
}

static void fill_keys(const struct label_names *names, struct sort_key *keys)
{
    bool are_numbers = true;

    for (int32_t id = 0; id < names->count; id++) {
        const char *name = label_names_get(names, id);

        keys[id].name = name;
        are_numbers &= item_to_integer((struct item){name, strlen(name)}, &keys[id].number);
    }

    for (int32_t id = 0; !are_numbers && id < names->count; id++)
        keys[id].number = 0;
}

int label_names_sort(struct label_names *names, struct pt_error *err)
{
    struct sort_key *keys = memory_allocate((size_t)names->count, sizeof *keys, err);
    struct label_names sorted = {0};
    int32_t result = 0;

    if (keys == NULL)
        return -1;

    map_free(&names->ids);
    fill_keys(names, keys);
    qsort(keys, (size_t)names->count, sizeof *keys, compare_keys);
    for (int32_t i = 0; result >= 0 && i < names->count; i++)
        result = label_names_add(&sorted, keys[i].name, err);

    free(keys);
    label_names_free(names);
    *names = sorted;
    return result < 0 ? -1 : 0;
}

static int add_line(void *context, const struct line *line, struct pt_error *err)
{
    struct label_names *names = context;
    int32_t expected = names->count;

    if (line->size == 0)
        return 0;
    if (line->number != expected + 1)
        return pt_reject(err, "%s:%d: is empty; give each label's name one line", line->path,
                         expected + 1);

    const char *name = label_names_compose(names, line->text + strspn(line->text, " \t"), err);
    int32_t id = name != NULL ? label_names_add(names, name, err) : -1;

    if (id == expected)
        return 0;
    if (id >= 0)
        pt_reject(err, "'%.100s' is on line %d too; give each label a name of its own", name,
                  id + 1);
    return line_wrap(line, err);
}

int label_names_load(struct label_names *names, const char *path, struct pt_error *err)
{
    if (lines_visit(path, add_line, names, err) < 0)
        return -1;
    if (names->count == 0)
        return pt_reject(err, "%s: is empty; give each label's name one line", path);
    return 0;
}

void label_names_free(struct label_names *names)
{
    buffer_free(&names->text);
    buffer_free(&names->starts);
    map_free(&names->ids);
    free(names->composed);
    *names = (struct label_names){0};
}
