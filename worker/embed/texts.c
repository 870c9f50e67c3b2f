#include "worker/embed/texts.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/hash.h"
#include "pipeline/stages/table/table.h"

enum {
    COLUMN_NAME,
    COLUMN_TEXT,
    COLUMN_COUNT,
};

static const struct table_column columns[COLUMN_COUNT] = {
    [COLUMN_NAME] = {"name", .fallbacks = {"image", "video", "file", "file_name", "path"}},
    [COLUMN_TEXT] = {"text", .fallbacks = {"caption", "instruction", "label"}},
};

const char *text_config_option(const struct text_config *config)
{
    if (config->text != NULL)
        return "text";
    if (config->texts != NULL)
        return "texts";
    return config->captions ? "captions" : NULL;
}

/* macOS takes the accents of a file's name apart, and a keyboard does not. name is valid UTF-8. */
static int make_key(const char *name, uint64_t *key, struct pt_error *err)
{
    char *composed = (char *)utf8proc_NFC((const uint8_t *)name);

    if (composed == NULL)
        return pt_fail(err, "out of memory");

    *key = hash_bytes(composed, strlen(composed));
    free(composed);
    return 0;
}

static const char *look_up(const struct texts *texts, uint64_t key)
{
    int32_t place = map_get(&texts->places, key);

    return place != MAP_ABSENT ? texts->storage.data + place : NULL;
}

static int add_row(struct texts *texts, const struct cell *cells, struct pt_error *err)
{
    const char *name = cell_text(&cells[COLUMN_NAME], err);
    const char *text = name != NULL ? cell_text(&cells[COLUMN_TEXT], err) : NULL;
    uint64_t key = 0;

    if (text == NULL || make_key(name, &key, err) < 0)
        return -1;

    const char *earlier = look_up(texts, key);
    size_t place = texts->storage.size;

    if (earlier != NULL && strcmp(earlier, text) != 0) {
        pt_reject(err, "'%.200s' has another text in an earlier row; keep one of them", name);
        return cell_wrap(&cells[COLUMN_NAME], err);
    }
    if (place >= INT32_MAX)
        return pt_reject(err, "%s: has more than 2 GiB of text; divide the images among stages",
                         texts->config->texts);

    buffer_append(&texts->storage, text, strlen(text) + 1);
    if (buffer_check(&texts->storage, err) < 0)
        return -1;
    return map_set(&texts->places, key, (int32_t)place, err);
}

int texts_open(struct texts *texts, const struct text_config *config, struct pt_error *err)
{
    *texts = (struct texts){.config = config};
    if (config->texts == NULL)
        return 0;

    struct table *table = table_open(config->texts, columns, COLUMN_COUNT, err);
    const struct cell *cells = NULL;
    int status = table != NULL ? table_next(table, &cells, err) : -1;

    while (status > 0)
        status = add_row(texts, cells, err) < 0 ? -1 : table_next(table, &cells, err);

    table_close(table);
    return status;
}

void texts_close(struct texts *texts)
{
    map_free(&texts->places);
    buffer_free(&texts->storage);
}

const char *texts_find(const struct texts *texts, struct gallery *gallery, struct pt_error *err)
{
    if (texts->config->text != NULL)
        return texts->config->text;
    if (texts->config->captions)
        return gallery_caption(gallery, err);

    const char *name = gallery_name(gallery, err);
    uint64_t key = 0;

    if (name == NULL || make_key(name, &key, err) < 0)
        return NULL;

    const char *text = look_up(texts, key);

    if (text != NULL && *text != '\0')
        return text;

    if (text == NULL)
        pt_reject(err, "%s: has no row with the name '%.300s'; add one, spelt just so",
                  texts->config->texts, name);
    else
        pt_reject(err, "%s: the row of '%.300s' has no text; fill it in", texts->config->texts,
                  name);
    return NULL;
}
