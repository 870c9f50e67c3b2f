#include "worker/models/robot/language_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "pipeline/stages/text/map.h"

struct language_cache {
    struct language_cache_settings settings;
    struct map places;      /* from the hash of a caption's ids */
    struct buffer captions; /* each a struct cached_caption */
    struct buffer tokens;   /* int32 */
    struct tensor rows;
};

static size_t bytes_of(struct text_ids text)
{
    return (size_t)text.length * sizeof *text.ids;
}

static bool fits(const struct language_cache *cache)
{
    return cache->rows.rows <= INT32_MAX &&
           tensor_bytes(&cache->rows) <= (size_t)cache->settings.most_bytes;
}

static int add_caption(struct language_cache *cache, struct text_ids text, struct pt_error *err)
{
    struct cached_caption caption = {
        .tokens = {(int64_t)(cache->tokens.size / sizeof *text.ids), text.length},
        .rows = {cache->rows.rows, cache->settings.is_pooled ? 1 : text.length},
    };
    int32_t place = map_intern(&cache->places, hash_bytes(text.ids, bytes_of(text)), err);

    if (place < 0)
        return -1;
    if ((size_t)place < cache->captions.size / sizeof caption)
        return 0;

    cache->rows.rows += caption.rows.count;
    buffer_append(&cache->tokens, text.ids, bytes_of(text));
    buffer_append(&cache->captions, &caption, sizeof caption);
    return buffer_check(&cache->tokens, err) < 0 ? -1 : buffer_check(&cache->captions, err);
}

static int add_captions(struct language_cache *cache, const struct buffer text[TEXT_ARRAYS],
                        struct pt_error *err)
{
    for (int64_t i = 0; i < text_arrays_count(text); i++)
        if (add_caption(cache, text_arrays_at(text, i), err) < 0)
            return -1;
    return 0;
}

/* Stops as soon as they do not fit. */
static int list_captions(struct language_cache *cache, const struct caption_input *captions,
                         const struct caption_format *format, struct pt_error *err)
{
    int64_t clips = shard_set_samples(captions->lengths.input->set);
    struct buffer text[TEXT_ARRAYS] = {0};
    struct buffer owners = {0};
    int result = caption_add_null(format, text, err) < 0 ? -1 : add_captions(cache, text, err);

    for (int64_t clip = 0; result == 0 && clip < clips && fits(cache); clip++) {
        text_arrays_clear(text);
        buffer_truncate(&owners, 0);

        result = caption_input_read_all(captions, &clip, 1, text, &owners, err);
        if (result == 0)
            result = add_captions(cache, text, err);
    }

    text_arrays_free(text);
    buffer_free(&owners);
    return result;
}

static int reserve_rows(struct language_cache *cache, struct pt_error *err)
{
    struct device *device = cache->settings.device;

    cache->rows.values = device->kernels->allocate(device, tensor_bytes(&cache->rows), err);
    return cache->rows.values != NULL ? 0 : -1;
}

int language_cache_create(struct language_cache **cache,
                          const struct language_cache_settings *settings,
                          const struct caption_input *captions, const struct caption_format *format,
                          struct pt_error *err)
{
    struct language_cache *made = memory_allocate(1, sizeof *made, err);

    *cache = NULL;
    if (made == NULL)
        return -1;

    made->settings = *settings;
    made->rows.columns = settings->width;
    made->rows.format = settings->format;
    made->rows.is_constant = true;

    int result = list_captions(made, captions, format, err);

    if (result == 0 && fits(made))
        result = reserve_rows(made, err);

    if (made->rows.values != NULL)
        *cache = made;
    else
        language_cache_destroy(made);
    return result;
}

void language_cache_destroy(struct language_cache *cache)
{
    if (cache == NULL)
        return;

    struct device *device = cache->settings.device;

    device->kernels->release(device, cache->rows.values);
    map_free(&cache->places);
    buffer_free(&cache->captions);
    buffer_free(&cache->tokens);
    free(cache);
}

/* Of two captions with one hash, the later has no place. */
struct cached_caption *language_cache_find(struct language_cache *cache, struct text_ids text)
{
    int32_t place = map_get(&cache->places, hash_bytes(text.ids, bytes_of(text)));

    if (place < 0)
        return NULL;

    struct cached_caption *caption = (struct cached_caption *)cache->captions.data + place;
    const int32_t *ids = (const int32_t *)cache->tokens.data + caption->tokens.first;

    if (caption->tokens.count != text.length || memcmp(ids, text.ids, bytes_of(text)) != 0)
        return NULL;
    return caption;
}

void language_cache_fill(struct language_cache *cache, struct graph *graph,
                         struct cached_caption *caption, const struct tensor *values)
{
    const struct tensor *rows = &cache->rows;

    if (graph->failed)
        return;

    void *place = format_at(rows->format, rows->values, caption->rows.first * rows->columns);

    graph->kernels->copy(graph->device, place, values->values, tensor_bytes(values));
    caption->is_filled = true;
}

struct tensor *language_cache_rows(struct language_cache *cache)
{
    return &cache->rows;
}
