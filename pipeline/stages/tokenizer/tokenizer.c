#include "pipeline/stages/tokenizer/tokenizer.h"

#include <stdlib.h>

#include "base/memory.h"
#include "pipeline/stages/wordpiece/folder.h"

struct tokenizer {
    struct vocabulary vocabulary;
    struct buffer ids; /* int32_t */
};

int tokenizer_list_sources(const char *folder, struct stage_sources *sources, struct pt_error *err)
{
    return tokenizer_folder_list_sources(folder, sources, err);
}

struct tokenizer *tokenizer_load(const char *folder, struct pt_error *err)
{
    struct tokenizer *tokenizer = memory_allocate(1, sizeof *tokenizer, err);

    if (tokenizer != NULL && tokenizer_folder_load(folder, &tokenizer->vocabulary, err) < 0) {
        tokenizer_destroy(tokenizer);
        return NULL;
    }
    return tokenizer;
}

void tokenizer_destroy(struct tokenizer *tokenizer)
{
    if (tokenizer == NULL)
        return;

    vocabulary_free(&tokenizer->vocabulary);
    buffer_free(&tokenizer->ids);
    free(tokenizer);
}

int tokenizer_save(const struct tokenizer *tokenizer, const char *folder, struct pt_error *err)
{
    return tokenizer_folder_save(folder, &tokenizer->vocabulary, err);
}

struct tokenizer_facts tokenizer_facts(const struct tokenizer *tokenizer)
{
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;

    return (struct tokenizer_facts){vocabulary->size, vocabulary->special_ids[SPECIAL_PAD],
                                    vocabulary->special_ids[SPECIAL_UNKNOWN],
                                    vocabulary_fingerprint(vocabulary)};
}

int tokenizer_encode(struct tokenizer *tokenizer, const char *text, struct token_row *row,
                     struct pt_error *err)
{
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;

    buffer_truncate(&tokenizer->ids, 0);

    int32_t *ids = buffer_extend(&tokenizer->ids, (row->max_length + 1) * sizeof *ids);

    if (ids == NULL)
        return buffer_check(&tokenizer->ids, err);

    int64_t length = vocabulary_encode(vocabulary, text, ids, row->max_length + 1);

    row->is_cut = length > row->max_length;
    row->length = length - row->is_cut;
    row->unknown = 0;
    ids[row->length - 1] = vocabulary->special_ids[SPECIAL_END];

    for (int64_t i = 0; i < row->length; i++) {
        row->ids[i] = ids[i];
        row->unknown += ids[i] == vocabulary->special_ids[SPECIAL_UNKNOWN];
    }
    return 0;
}
