/* pipeline/stages/tokenizer/read_vocabulary.c - vocab.txt, or vocab.json and merges.txt. */
#include "pipeline/stages/tokenizer/read.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "pipeline/stages/text/lines.h"

/* One more than the highest id, or -1. */
static int32_t count_ids(const cJSON *object, struct pt_error *err)
{
    const cJSON *token;
    int32_t count = 0;

    cJSON_ArrayForEach(token, object) {
        int32_t id;

        if (setting_read_id(token, &id, err) < 0)
            return pt_wrap(err, "the token '%.100s'", token->string);
        if (id >= count)
            count = id + 1;
    }
    return count;
}

static int order_by_id(const cJSON *object, const char **tokens, struct pt_error *err)
{
    const cJSON *token;

    cJSON_ArrayForEach(token, object) {
        const char **place = &tokens[token->valueint];

        if (*place != NULL)
            return pt_reject(err, "'%.100s' and '%.100s' both have the id %d; give each its own",
                             *place, token->string, token->valueint);
        *place = token->string;
    }
    return 0;
}

int read_vocabulary_object(struct tokenizer *tokenizer, const cJSON *object, struct pt_error *err)
{
    int32_t count = count_ids(object, err);
    const char **tokens = count >= 0 ? memory_allocate((size_t)count, sizeof *tokens, err) : NULL;

    if (tokens == NULL)
        return -1;

    int result = order_by_id(object, tokens, err);

    for (int32_t id = 0; result >= 0 && id < count; id++) {
        const char *token = tokens[id] != NULL ? tokens[id] : "";

        result = vocabulary_add(&tokenizer->vocabulary, token, strlen(token), err);
    }

    free(tokens);
    if (result >= 0 && tokenizer->model == MODEL_BPE)
        result = bpe_start(&tokenizer->bpe, &tokenizer->vocabulary, err);
    return result < 0 ? -1 : 0;
}

/* A token's id is its line, so a blank line takes one too, unless no token follows it. */
static int add_token(void *context, const struct line *line, struct pt_error *err)
{
    struct vocabulary *vocabulary = context;

    if (line->size == 0)
        return 0;

    while (vocabulary->size < line->number - 1)
        if (vocabulary_add(vocabulary, "", 0, err) < 0)
            return line_wrap(line, err);
    return vocabulary_add(vocabulary, line->text, line->size, err) < 0 ? line_wrap(line, err) : 0;
}

static int add_merge(void *context, const struct line *line, struct pt_error *err)
{
    struct tokenizer *tokenizer = context;

    if (line->size == 0 || text_starts_with(line->text, "#version"))
        return 0;
    if (bpe_add_line(&tokenizer->bpe, &tokenizer->vocabulary, line->text, err) < 0)
        return line_wrap(line, err);
    return 0;
}

static int read_lines(struct vocabulary *vocabulary, const char *path, struct pt_error *err)
{
    if (lines_visit(path, add_token, vocabulary, err) < 0)
        return -1;
    if (vocabulary->size == 0)
        return pt_reject(err, "%s: is empty; it needs a token on each line", path);
    return 0;
}

/* Tokens such as <s> come from no merge. */
#define SPECIAL_ALLOWANCE 8

/* Nothing marks the file's end, but nearly every token that is not a byte comes from a merge. */
static int read_merges(struct tokenizer *tokenizer, const char *path, struct pt_error *err)
{
    if (lines_visit(path, add_merge, tokenizer, err) < 0)
        return -1;

    int32_t merges = bpe_count_merges(&tokenizer->bpe);
    int32_t tokens = tokenizer->vocabulary.size;

    if (merges < (tokens - BPE_BYTES - SPECIAL_ALLOWANCE) / 2)
        return pt_reject(err,
                         "%s: has only %d merges for %d tokens, so it was cut short; copy it again",
                         path, merges, tokens);
    return 0;
}

int read_vocabulary_files(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                          struct pt_error *err)
{
    tokenizer->model = files->is_used[FILE_LINES] ? MODEL_WORDPIECE : MODEL_BPE;
    if (tokenizer->model == MODEL_WORDPIECE)
        return read_lines(&tokenizer->vocabulary, files->paths[FILE_LINES], err);

    if (read_vocabulary_object(tokenizer, files->json[FILE_VOCABULARY], err) < 0)
        return pt_wrap(err, "%s", files->paths[FILE_VOCABULARY]);
    return read_merges(tokenizer, files->paths[FILE_MERGES], err);
}
