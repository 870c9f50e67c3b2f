/* pipeline/stages/tokenizer/family.h - the classes of tokenizer that transformers has, as data. */
#pragma once

#include <stdbool.h>

enum tokenizer_model {
    MODEL_WORDPIECE,
    MODEL_BPE,
};

enum special_token {
    SPECIAL_BOS,
    SPECIAL_EOS,
    SPECIAL_UNKNOWN,
    SPECIAL_SEP,
    SPECIAL_PAD,
    SPECIAL_CLS,
    SPECIAL_MASK,
    SPECIAL_TOKENS,
};

/* What the settings call each, such as "pad_token". */
extern const char *const special_token_keys[SPECIAL_TOKENS];

struct family {
    const char *class_name;
    enum tokenizer_model model;
    const char *special_tokens[SPECIAL_TOKENS]; /* unless the settings name others; NULL for none */
    bool frames_rows;                           /* with its cls and sep tokens */
    bool mask_strips_left;
};

extern const struct family bert_family;
extern const struct family roberta_family;
extern const struct family gpt2_family;
/* Has no model or habits of its own: tokenizer.json says everything. */
extern const struct family generic_family;

/* Each is NULL for a name that it does not know. */
const struct family *family_of_class(const char *class_name);
const struct family *family_of_model_type(const char *model_type);
