#include "pipeline/stages/corpus/label_doubts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/hash.h"
#include "base/memory.h"

static const char *const placeholders[] = {
    "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "NULL", "null", "\\N",
};

void label_doubt_placeholder(const char *name, const struct cell *cell, struct reporter *reporter)
{
    for (size_t i = 0; i < COUNT_OF(placeholders); i++)
        if (strcmp(name, placeholders[i]) == 0)
            reporter_warn(reporter,
                          "%s:%" PRId64 ": '%s' is taken as a label; if it means that a row has "
                          "none, leave the value empty",
                          cell->path, cell->line, name);
}

static bool is_flag(const char *name)
{
    static const char *const flags[] = {"0", "1", "0.", "1.", "0.0", "1.0"};

    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (strcmp(name, flags[i]) == 0)
            return true;
    return strcasecmp(name, "true") == 0 || strcasecmp(name, "false") == 0;
}

void label_doubt_flags(const struct label_names *names, size_t most_items, const char *path,
                       struct reporter *reporter)
{
    if (names->count == 2 && most_items > 2 && is_flag(label_names_get(names, 0)) &&
        is_flag(label_names_get(names, 1)))
        reporter_warn(reporter,
                      "%s: the only labels are '%s' and '%s'; if a row has such a flag for every "
                      "label, list the names or numbers of its true labels instead",
                      path, label_names_get(names, 0), label_names_get(names, 1));
}

struct likeness {
    uint64_t hash; /* equal for twins */
    int32_t id;
};

static int hash_loosely(const char *name, uint64_t *hash, struct pt_error *err)
{
    char *folded = (char *)utf8proc_NFKC_Casefold((const uint8_t *)name);

    if (folded == NULL)
        return pt_fail(err, "out of memory");

    const char *start = folded + strspn(folded, " ");
    size_t size = strlen(start);

    while (size > 0 && (start[size - 1] == ' ' || start[size - 1] == '.'))
        size--;

    *hash = hash_bytes(start, size);
    free(folded);
    return 0;
}

static int compare_likenesses(const void *first, const void *second)
{
    const struct likeness *one = first;
    const struct likeness *other = second;

    if (one->hash != other->hash)
        return one->hash < other->hash ? -1 : 1;
    return one->id - other->id;
}

static void warn_of_twins(const struct label_names *names, const struct likeness *sorted,
                          const char *path, struct reporter *reporter)
{
    const struct likeness *example = NULL;
    int pairs = 0;

    for (int32_t i = 1; i < names->count; i++) {
        if (sorted[i].hash == sorted[i - 1].hash) {
            example = &sorted[i - 1];
            pairs++;
        }
    }

    if (example != NULL)
        reporter_warn(reporter,
                      "%s: '%.100s' and '%.100s' are taken as two labels (%d such pair%s); if "
                      "they are one, spell them alike",
                      path, label_names_get(names, example[0].id),
                      label_names_get(names, example[1].id), pairs, pairs == 1 ? "" : "s");
}

int label_doubt_twins(const struct label_names *names, const char *path, struct reporter *reporter,
                      struct pt_error *err)
{
    struct likeness *likenesses = memory_allocate((size_t)names->count, sizeof *likenesses, err);
    int result = likenesses != NULL ? 0 : -1;

    for (int32_t id = 0; result == 0 && id < names->count; id++) {
        likenesses[id].id = id;
        result = hash_loosely(label_names_get(names, id), &likenesses[id].hash, err);
        reporter_bytes_moved(reporter, 1);
    }

    if (result == 0) {
        qsort(likenesses, (size_t)names->count, sizeof *likenesses, compare_likenesses);
        warn_of_twins(names, likenesses, path, reporter);
    }
    free(likenesses);
    return result;
}
