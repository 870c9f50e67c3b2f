#include "shard/set.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "shard/manifest.h"
#include "shard/reader.h"

/* Two windows, so that a batch that lies across the end of one opens no shard twice. */
enum {
    OPEN_SHARDS = 2 * ORDER_WINDOW_SHARDS
};

/* Samples that are looked up under one lock, and whose cache misses overlap. */
#define GROUP_SAMPLES 16
#define NO_FIELD (-1)

struct open_shard {
    struct shard_reader *reader; /* NULL while the place is free */
    int64_t number;
    uint64_t last_use;
};

struct shard_set {
    char *folder;
    cJSON *manifest;
    struct manifest_split split;
    int fields;
    int64_t shards;
    int64_t *starts; /* [shards + 1] */

    pthread_mutex_t lock; /* guards what follows */
    uint64_t uses;
    struct open_shard open[OPEN_SHARDS];
    uint8_t *last_places; /* [shards]: where each was open last, and may still be */
};

/* The borrower releases the reader. So a thread may go on reading a shard that another has since
 * pushed out. */
struct loan {
    struct shard_reader *reader;
    int64_t row;
};

static int find_split(struct shard_set *set, const char *name, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = name};
    const cJSON *split;

    cJSON_ArrayForEach(split, manifest_splits(set->manifest)) {
        if (strcmp(split->string, name) == 0) {
            set->split = manifest_describe(split);
            return 0;
        }
        suggestion_offer(&suggestion, split->string);
    }
    return pt_reject(err, "%s: has no split '%s'; choose from %s", set->folder, name,
                     suggestion.names);
}

static int find_starts(struct shard_set *set, struct pt_error *err)
{
    const cJSON *shard;

    set->starts =
        memory_allocate(cJSON_GetArraySize(set->split.shards) + 1, sizeof *set->starts, err);
    if (set->starts == NULL)
        return -1;

    cJSON_ArrayForEach(shard, set->split.shards) {
        set->starts[set->shards + 1] = set->starts[set->shards] + shard->valueint;
        set->shards++;
    }
    return 0;
}

static struct shard_identity identify(const struct shard_set *set, int64_t number)
{
    int64_t samples = set->starts[number + 1] - set->starts[number];

    return (struct shard_identity){set->folder, set->split.name, number, samples, set->fields};
}

/* Now, and not hours later, when the order comes to the shard. */
static int check_sizes(const struct shard_set *set, struct pt_error *err)
{
    for (int64_t number = 0; number < set->shards; number++) {
        struct shard_identity shard = identify(set, number);

        if (shard_check_sizes(&shard, err) < 0)
            return -1;
    }
    return 0;
}

static int load(struct shard_set *set, const char *folder, const char *split, struct pt_error *err)
{
    set->folder = memory_copy_string(folder, err);
    if (set->folder == NULL)
        return -1;

    set->manifest = manifest_load(folder, err);
    if (set->manifest == NULL || find_split(set, split, err) < 0)
        return -1;

    if (find_starts(set, err) < 0)
        return -1;

    set->last_places = memory_allocate((size_t)set->shards, sizeof *set->last_places, err);
    if (set->last_places == NULL)
        return -1;

    set->fields = cJSON_GetArraySize(set->split.fields);
    return set->fields > 0 ? check_sizes(set, err) : 0;
}

struct shard_set *shard_set_open(const char *folder, const char *split, struct pt_error *err)
{
    struct shard_set *set = memory_allocate(1, sizeof *set, err);

    if (set == NULL)
        return NULL;

    pthread_mutex_init(&set->lock, NULL);
    if (load(set, folder, split, err) < 0) {
        shard_set_close(set);
        return NULL;
    }
    return set;
}

void shard_set_close(struct shard_set *set)
{
    if (set == NULL)
        return;

    for (int i = 0; i < OPEN_SHARDS; i++)
        shard_reader_release(set->open[i].reader);
    pthread_mutex_destroy(&set->lock);
    cJSON_Delete(set->manifest);
    free(set->last_places);
    free(set->starts);
    free(set->folder);
    free(set);
}

int64_t shard_set_samples(const struct shard_set *set)
{
    return set->split.samples;
}

struct shard_bounds shard_set_bounds(const struct shard_set *set)
{
    return (struct shard_bounds){set->starts, set->shards};
}

const cJSON *shard_set_attributes(const struct shard_set *set)
{
    return manifest_attributes(set->manifest);
}

int shard_set_field(const struct shard_set *set, const char *name, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = name};
    const cJSON *field;
    int number = 0;

    cJSON_ArrayForEach(field, set->split.fields) {
        if (strcmp(field->valuestring, name) == 0)
            return number;
        suggestion_offer(&suggestion, field->valuestring);
        number++;
    }
    return pt_reject(err, "%s: split '%s' has no field '%s', only: %s", set->folder,
                     set->split.name, name, suggestion.names);
}

static struct open_shard *find_unused_longest(struct shard_set *set)
{
    struct open_shard *oldest = &set->open[0];

    for (struct open_shard *place = set->open; place < set->open + OPEN_SHARDS; place++)
        if (place->last_use < oldest->last_use)
            oldest = place;
    return oldest;
}

/* The caller holds the lock. */
static struct shard_reader *find_reader(struct shard_set *set, int64_t number, struct pt_error *err)
{
    struct open_shard *place = &set->open[set->last_places[number]];

    if (place->reader == NULL || place->number != number) {
        struct shard_identity shard = identify(set, number);

        place = find_unused_longest(set);
        shard_reader_release(place->reader);
        place->reader = shard_reader_open(&shard, err);
        place->number = number;
        set->last_places[number] = (uint8_t)(place - set->open);
    }

    place->last_use = ++set->uses;
    return place->reader;
}

/* Returns how many loans it has made. Fewer than count is a failure. */
static int64_t borrow(struct shard_set *set, const int64_t *samples, int64_t count, int field,
                      struct loan *loans, struct pt_error *err)
{
    int64_t made = 0;

    pthread_mutex_lock(&set->lock);
    for (; made < count; made++) {
        int64_t number = shard_bounds_find(shard_set_bounds(set), samples[made]);
        struct shard_reader *reader = find_reader(set, number, err);

        if (reader == NULL || (field != NO_FIELD && shard_reader_ready(reader, field, err) < 0))
            break;
        loans[made] =
            (struct loan){shard_reader_share(reader), samples[made] - set->starts[number]};
    }
    pthread_mutex_unlock(&set->lock);
    return made;
}

static int read_loans(const struct loan *loans, int64_t count, int field, struct buffer *out,
                      uint32_t *sizes, struct pt_error *err)
{
    for (int64_t i = 0; i < count; i++)
        shard_reader_prefetch(loans[i].reader, loans[i].row, field);

    for (int64_t i = 0; i < count; i++) {
        size_t size_before = out->size;

        if (shard_reader_read(loans[i].reader, loans[i].row, field, out, err) < 0)
            return -1;
        sizes[i] = (uint32_t)(out->size - size_before);
    }
    return 0;
}

int shard_set_read_many(struct shard_set *set, const int64_t *samples, int64_t count, int field,
                        struct buffer *out, uint32_t *sizes, struct pt_error *err)
{
    int result = 0;

    assert(field >= 0 && field < set->fields);
    for (int64_t first = 0; result == 0 && first < count; first += GROUP_SAMPLES) {
        struct loan loans[GROUP_SAMPLES];
        int64_t wanted = smaller(GROUP_SAMPLES, count - first);
        int64_t made = borrow(set, samples + first, wanted, field, loans, err);

        result = made < wanted ? -1 : read_loans(loans, made, field, out, sizes + first, err);
        for (int64_t i = 0; i < made; i++)
            shard_reader_release(loans[i].reader);
    }
    return result;
}

int shard_set_read(struct shard_set *set, int64_t sample, int field, struct buffer *out,
                   struct pt_error *err)
{
    return shard_set_read_many(set, &sample, 1, field, out, &(uint32_t){0}, err);
}

int shard_set_read_part(struct shard_set *set, int64_t sample, const struct index_entry *part,
                        struct buffer *out, struct pt_error *err)
{
    struct loan loan;

    if (borrow(set, &sample, 1, NO_FIELD, &loan, err) == 0)
        return -1;

    int result = shard_reader_read_entry(loan.reader, part, out, err);

    shard_reader_release(loan.reader);
    return result;
}
