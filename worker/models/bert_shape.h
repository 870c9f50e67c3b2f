/* worker/models/bert_shape.h - which BERT-like encoder, as Hugging Face's config.json says it.
 *
 * BERT (and so MiniLM), RoBERTa and DistilBERT are one network under three sets of names, with the
 * few differences that a family lists. */
#pragma once

#include "base/json.h"

#define BERT_MAX_LAYERS 96

/* Within a layer. */
struct bert_names {
    const char *layer; /* its number follows */
    const char *qkv;
    const char *projection;
    const char *attention_norm;
    const char *up;
    const char *down;
    const char *output_norm;
};

struct bert_family {
    const char *model_type;
    const char *architecture;
    const struct bert_names *names;
    const struct bert_keys *keys;
    bool counts_after_padding; /* positions start from pad_id + 1 */
    bool drops_projection;     /* there is dropout after attention's projection */
};

extern const struct bert_family *const plain_bert_family;

struct bert_shape {
    const struct bert_family *family;
    int64_t layers;
    int64_t width;
    int64_t heads;
    int64_t inner_width;
    int64_t words; /* the rows of the three tables */
    int64_t positions;
    int64_t types; /* 0 for no such table */
    int64_t pad_id;
    double norm_epsilon;
    double dropout;
    double attention_dropout;
};

/* Refuses another kind of model, and a setting that would make Hugging Face compute otherwise. */
int bert_shape_read(struct bert_shape *shape, const cJSON *config, struct pt_error *err);
/* The reverse. See json_check_memory. */
cJSON *bert_shape_describe(const struct bert_shape *shape);

/* From and to folder/config.json. */
int bert_shape_load(struct bert_shape *shape, const char *folder, struct pt_error *err);
int bert_shape_save(const struct bert_shape *shape, const char *folder, struct pt_error *err);

/* The row of the table of positions that a text's first token takes. */
int64_t bert_first_position(const struct bert_shape *shape);
