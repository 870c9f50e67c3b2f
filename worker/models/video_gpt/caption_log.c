#include "worker/models/video_gpt/caption_log.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "pipeline/stages/clips/stored.h"
#include "pipeline/stages/outputs.h"

#define FILE_NAME "captions.jsonl"
#define WRITTEN_BYTES "caption_bytes"
#define EXACT "exact_captions"

struct caption_log {
    const struct video_gpt *model;
    struct text_reader reader;
    char path[PATH_MAX];
    char draft_path[PATH_MAX]; /* until the end; it lasts across attempts */
    struct output *file;
    int64_t exact;

    /* Of one clip. */
    struct clip_description description;
    struct buffer references[TEXT_ARRAYS];
    struct buffer owners;
    struct buffer caption;
    struct buffer reference;
    struct buffer line;
};

static int start(struct caption_log *log, const char *folder, const cJSON *saved,
                 struct pt_error *err)
{
    const struct video_gpt *model = log->model;
    const struct dataset_input *tokens = model->captions.text.tokens.input;
    char tokenizer[PATH_MAX];
    int64_t bytes = 0;

    if (path_format(log->path, err, "%s/" FILE_NAME, folder) < 0 ||
        path_format(log->draft_path, err, "%s/." FILE_NAME, folder) < 0 ||
        path_format(tokenizer, err, "%s/" TOKENS_TOKENIZER_FOLDER, tokens->folder) < 0 ||
        text_reader_open(&log->reader, tokenizer, &model->format.text, err) < 0)
        return -1;
    if (saved != NULL && (json_get_integer(saved, WRITTEN_BYTES, 0, INT64_MAX, &bytes, err) < 0 ||
                          json_get_integer(saved, EXACT, 0, INT64_MAX, &log->exact, err) < 0))
        return -1;

    log->file = output_take_over(log->draft_path, bytes, err);
    return log->file != NULL ? 0 : -1;
}

struct caption_log *caption_log_open(const struct video_gpt *model, const char *folder,
                                     const cJSON *saved, struct pt_error *err)
{
    struct caption_log *log = memory_allocate(1, sizeof *log, err);

    if (log == NULL)
        return NULL;

    log->model = model;
    if (start(log, folder, saved, err) < 0) {
        caption_log_close(log);
        return NULL;
    }
    return log;
}

void caption_log_close(struct caption_log *log)
{
    if (log == NULL)
        return;

    output_destroy(log->file);
    text_reader_close(&log->reader);
    clip_description_free(&log->description);
    text_arrays_free(log->references);
    buffer_free(&log->owners);
    buffer_free(&log->caption);
    buffer_free(&log->reference);
    buffer_free(&log->line);
    free(log);
}

static int read_clip(struct caption_log *log, int64_t sample, struct pt_error *err)
{
    const struct video_gpt *model = log->model;

    text_arrays_clear(log->references);
    buffer_truncate(&log->owners, 0);

    if (clip_description_read(&log->description, model->clips.source->set, sample, err) < 0)
        return -1;
    return caption_input_read_all(&model->captions, &sample, 1, log->references, &log->owners, err);
}

/* Appends it to the line as a string, and leaves it in text. */
static int spell(struct caption_log *log, const int32_t *tokens, int64_t length,
                 struct buffer *text, struct pt_error *err)
{
    buffer_truncate(text, 0);
    if (text_reader_decode(&log->reader, tokens, length, text, err) < 0)
        return -1;

    json_print_string(&log->line, buffer_text(text));
    return 0;
}

static int add_references(struct caption_log *log, struct pt_error *err)
{
    bool is_exact = false;

    for (int64_t i = 0; i < text_arrays_count(log->references); i++) {
        struct text_ids reference = text_arrays_at(log->references, i);

        buffer_print(&log->line, "%s", i > 0 ? "," : "");
        if (spell(log, reference.ids, reference.length, &log->reference, err) < 0)
            return -1;
        is_exact |= strcmp(buffer_text(&log->reference), buffer_text(&log->caption)) == 0;
    }

    log->exact += is_exact;
    return 0;
}

int caption_log_add(struct caption_log *log, int64_t sample, const int32_t *tokens, int64_t length,
                    struct pt_error *err)
{
    struct buffer *line = &log->line;

    if (read_clip(log, sample, err) < 0)
        return -1;

    buffer_truncate(line, 0);
    buffer_print(line, "{\"clip\":");
    json_print_string(line, log->description.name);

    buffer_print(line, ",\"caption\":");
    if (spell(log, tokens, length, &log->caption, err) < 0)
        return -1;

    buffer_print(line, ",\"references\":[");
    if (add_references(log, err) < 0)
        return -1;

    buffer_print(line, "]}\n");
    return buffer_check(line, err) < 0 ? -1 : output_write(log->file, line->data, line->size, err);
}

int caption_log_save(struct caption_log *log, cJSON *saved, struct pt_error *err)
{
    cJSON_AddNumberToObject(saved, WRITTEN_BYTES, (double)output_size(log->file));
    cJSON_AddNumberToObject(saved, EXACT, (double)log->exact);
    return output_sync(log->file, err);
}

int caption_log_finish(struct caption_log *log, cJSON *metrics, struct pt_error *err)
{
    int64_t samples = shard_set_samples(log->model->clips.source->set);

    cJSON_AddNumberToObject(metrics, EXACT, 100 * (double)log->exact / (double)samples);
    if (output_finish(log->file, err) < 0)
        return -1;
    return path_rename(log->draft_path, log->path, err);
}
