/* pipeline/stages/tokenizer/files.h - the files of a tokenizer's folder, and values in them. */
#pragma once

#include "base/file.h"
#include "base/json.h"

#define UNSUPPORTED                                                                                \
    "is not supported; use a WordPiece tokenizer like BERT's, or byte-level BPE like RoBERTa's"

enum tokenizer_file {
    FILE_WHOLE,      /* tokenizer.json, which takes the place of the next three */
    FILE_LINES,      /* vocab.txt, which takes the place of the next two */
    FILE_VOCABULARY, /* vocab.json */
    FILE_MERGES,
    FILE_SETTINGS,
    FILE_SPECIAL_TOKENS,
    FILE_ADDED_TOKENS,
    FILE_MODEL_CONFIG,
    TOKENIZER_FILES,
};

extern const char *const tokenizer_file_names[TOKENIZER_FILES];

struct tokenizer_files {
    const char *folder;
    char paths[TOKENIZER_FILES][PATH_MAX];
    bool is_used[TOKENIZER_FILES];
    cJSON *json[TOKENIZER_FILES]; /* an object for each JSON file that is used, once loaded */
};

/* A folder without a vocabulary is bad input. folder must outlive files. */
int tokenizer_files_find(struct tokenizer_files *files, const char *folder, struct pt_error *err);
int tokenizer_files_load(struct tokenizer_files *files, struct pt_error *err);
void tokenizer_files_free(struct tokenizer_files *files);

/* In these files null means the same as no value. Errors name the key. */

/* NULL unless the member is a string. */
const char *setting_string(const cJSON *object, const char *key);
/* Leaves flag as it is if there is no value. */
int setting_read_flag(const cJSON *object, const char *key, bool *flag, struct pt_error *err);
/* Refuses any value but the one that is supported, which is given as JSON. */
int setting_require(const cJSON *object, const char *key, const char *supported,
                    struct pt_error *err);
int setting_read_id(const cJSON *number, int32_t *id, struct pt_error *err);
