#include "worker/models/text_input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "pipeline/stages/outputs.h"
#include "pipeline/stages/tokenizer/tokenizer.h"

int text_format_read(struct text_format *format, const cJSON *attributes, struct pt_error *err)
{
    const struct {
        const char *key;
        int64_t least;
        int64_t most;
        int64_t *value;
    } fields[] = {
        {TOKENS_VOCABULARY_SIZE, 1, INT32_MAX, &format->vocabulary_size},
        {TOKENS_MAX_LENGTH, 2, INT32_MAX, &format->max_length},
        {TOKENS_PAD_ID, 0, INT32_MAX, &format->pad_id},
        {TOKENS_FINGERPRINT, 0, INT64_MAX, &format->fingerprint},
    };

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (json_get_integer(attributes, fields[i].key, fields[i].least, fields[i].most,
                             fields[i].value, err) < 0)
            return pt_reject(err, "is not the output of a tokenize stage (%s); point it at one",
                             err->text);
    return 0;
}

int text_format_check_fit(const struct text_format *given, const struct text_format *wanted,
                          struct pt_error *err)
{
    if (given->fingerprint != wanted->fingerprint)
        return pt_reject(err,
                         "was made with another tokenizer than the model's training data; "
                         "set the tokenize stage's tokenizer to the one in the model's folder");
    if (given->max_length > wanted->max_length)
        return pt_reject(err,
                         "has a max_length of %" PRId64 ", and the model only %" PRId64
                         " positions; lower it",
                         given->max_length, wanted->max_length);
    return 0;
}

static void append_integer(struct buffer *array, int32_t value)
{
    buffer_append(array, &value, sizeof value);
}

int text_offsets_start(struct buffer *offsets, struct pt_error *err)
{
    if (offsets->size == 0)
        append_integer(offsets, 0);
    return buffer_check(offsets, err);
}

int text_offsets_add(struct buffer *offsets, int64_t length, struct pt_error *err)
{
    if (text_offsets_start(offsets, err) < 0)
        return -1;

    const int32_t *places = (const int32_t *)offsets->data;
    int64_t end = places[offsets->size / sizeof *places - 1] + length;

    if (end > INT32_MAX)
        return pt_reject(err, "a batch has more than 2^31 tokens; lower batch_size");

    append_integer(offsets, (int32_t)end);
    return buffer_check(offsets, err);
}

int text_arrays_add(struct buffer arrays[TEXT_ARRAYS], const int32_t *ids, int64_t length,
                    struct pt_error *err)
{
    buffer_append(&arrays[TEXT_TOKENS], ids, (size_t)length * sizeof *ids);
    for (int32_t position = 0; position < length; position++)
        append_integer(&arrays[TEXT_POSITIONS], position);

    if (buffer_check(&arrays[TEXT_TOKENS], err) < 0 ||
        buffer_check(&arrays[TEXT_POSITIONS], err) < 0)
        return -1;
    return text_offsets_add(&arrays[TEXT_OFFSETS], length, err);
}

void text_arrays_clear(struct buffer arrays[TEXT_ARRAYS])
{
    for (int i = 0; i < TEXT_ARRAYS; i++)
        buffer_truncate(&arrays[i], 0);
}

void text_arrays_free(struct buffer arrays[TEXT_ARRAYS])
{
    for (int i = 0; i < TEXT_ARRAYS; i++)
        buffer_free(&arrays[i]);
}

int64_t text_arrays_count(const struct buffer arrays[TEXT_ARRAYS])
{
    return (int64_t)(arrays[TEXT_OFFSETS].size / sizeof(int32_t)) - 1;
}

struct text_ids text_arrays_at(const struct buffer arrays[TEXT_ARRAYS], int64_t text)
{
    const int32_t *offsets = (const int32_t *)arrays[TEXT_OFFSETS].data;
    const int32_t *tokens = (const int32_t *)arrays[TEXT_TOKENS].data;

    return (struct text_ids){tokens + offsets[text], offsets[text + 1] - offsets[text]};
}

int text_input_open(struct text_input *text, const struct dataset_input *input,
                    const struct text_format *format, struct pt_error *err)
{
    struct text_format given;

    if (text_format_read(&given, shard_set_attributes(input->set), err) < 0 ||
        text_format_check_fit(&given, format, err) < 0)
        return pt_wrap(err, "inputs.%s", input->name);

    text->max_length = format->max_length;
    return id_field_open(&text->tokens, input, TOKENS_FIELD, format->vocabulary_size, err);
}

int text_input_read(const struct text_input *text, const int64_t *samples, int64_t count,
                    struct buffer arrays[TEXT_ARRAYS], struct pt_error *err)
{
    if (id_field_read(&text->tokens, samples, count, &arrays[TEXT_OFFSETS], &arrays[TEXT_TOKENS],
                      err) < 0)
        return -1;

    const int32_t *offsets = (const int32_t *)arrays[TEXT_OFFSETS].data;
    int32_t *positions = buffer_extend(&arrays[TEXT_POSITIONS], arrays[TEXT_TOKENS].size);

    if (positions == NULL)
        return buffer_check(&arrays[TEXT_POSITIONS], err);

    for (int64_t i = 0; i < count; i++) {
        if (offsets[i + 1] - offsets[i] > text->max_length)
            return pt_reject(err,
                             "%s: sample %" PRId64 " is longer than max_length; rerun the stage "
                             "that made it, with --force",
                             text->tokens.input->folder, samples[i]);

        for (int32_t token = offsets[i]; token < offsets[i + 1]; token++)
            positions[token] = token - offsets[i];
    }
    return 0;
}

struct folder_copy {
    char from[PATH_MAX];
    const char *to;
};

static int copy_file(void *context, const char *name, struct pt_error *err)
{
    const struct folder_copy *copy = context;
    char from[PATH_MAX];
    char to[PATH_MAX];

    if (path_format(from, err, "%s/%s", copy->from, name) < 0 ||
        path_format(to, err, "%s/%s", copy->to, name) < 0)
        return -1;
    return output_copy(from, to, err);
}

int text_input_export_tokenizer(const struct text_input *text, const char *folder,
                                struct pt_error *err)
{
    struct folder_copy copy = {.to = folder};

    if (path_format(copy.from, err, "%s/" TOKENS_TOKENIZER_FOLDER, text->tokens.input->folder) < 0)
        return -1;
    return folder_visit(copy.from, copy_file, &copy, err);
}

int text_reader_open(struct text_reader *reader, const char *tokenizer_folder,
                     const struct text_format *format, struct pt_error *err)
{
    reader->tokenizer = tokenizer_load(tokenizer_folder, err);
    if (reader->tokenizer == NULL)
        return -1;

    struct tokenizer_facts facts = tokenizer_facts(reader->tokenizer);

    if (facts.fingerprint != format->fingerprint || facts.size > format->vocabulary_size)
        return pt_reject(err,
                         "%s: is not the tokenizer that the model was trained with; copy the "
                         "model's folder again, whole",
                         tokenizer_folder);

    reader->max_length = format->max_length;
    reader->ids = memory_allocate((size_t)reader->max_length, sizeof *reader->ids, err);
    return reader->ids != NULL ? 0 : -1;
}

void text_reader_close(struct text_reader *reader)
{
    tokenizer_destroy(reader->tokenizer);
    free(reader->ids);
}

int text_reader_add(struct text_reader *reader, const char *text, struct buffer arrays[TEXT_ARRAYS],
                    struct pt_error *err)
{
    struct token_row row = {.ids = reader->ids, .max_length = reader->max_length};

    if (tokenizer_encode(reader->tokenizer, text + strspn(text, " \t\r"), &row, err) < 0)
        return -1;
    return text_arrays_add(arrays, row.ids, row.length, err);
}

int text_reader_decode(const struct text_reader *reader, const int32_t *ids, int64_t count,
                       struct buffer *text, struct pt_error *err)
{
    return tokenizer_decode(reader->tokenizer, ids, count, text, err);
}
