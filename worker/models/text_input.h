/* worker/models/text_input.h - a packed batch of token ids, from a tokenize stage or from text. */
#pragma once

#include "worker/models/dataset.h"

/* What a text encoder takes from the data that it is trained on. */
struct text_format {
    int64_t vocabulary_size;
    int64_t max_length;
    int64_t pad_id;
    int64_t fingerprint; /* tells apart vocabularies of one size */
};

/* From the attributes of a tokenize stage's output. */
int text_format_read(struct text_format *format, const cJSON *attributes, struct pt_error *err);

/* Refuses tokens that a model of the wanted format would misread. */
int text_format_check_fit(const struct text_format *given, const struct text_format *wanted,
                          struct pt_error *err);

struct text_input {
    struct id_field tokens;
    int64_t max_length;
};

/* The int32 arrays that text takes in a feed, from some first one on. */
enum text_array {
    TEXT_OFFSETS,   /* [samples + 1] */
    TEXT_TOKENS,    /* [tokens] */
    TEXT_POSITIONS, /* [tokens] */
    TEXT_ARRAYS,
};

/* Gives empty offsets their 0, and leaves others as they are. */
int text_offsets_start(struct buffer *offsets, struct pt_error *err);
/* Each appends one text. The arrays start empty. */
int text_offsets_add(struct buffer *offsets, int64_t length, struct pt_error *err);
int text_arrays_add(struct buffer arrays[TEXT_ARRAYS], const int32_t *ids, int64_t length,
                    struct pt_error *err);
/* Makes them empty again, and keeps their room. */
void text_arrays_clear(struct buffer arrays[TEXT_ARRAYS]);
void text_arrays_free(struct buffer arrays[TEXT_ARRAYS]);

/* One text of the arrays, which it points into. */
struct text_ids {
    const int32_t *ids;
    int64_t length;
};

/* Both are for arrays whose offsets have been started. */
int64_t text_arrays_count(const struct buffer arrays[TEXT_ARRAYS]);
struct text_ids text_arrays_at(const struct buffer arrays[TEXT_ARRAYS], int64_t text);

/* Refuses tokens that do not fit the format. */
int text_input_open(struct text_input *text, const struct dataset_input *input,
                    const struct text_format *format, struct pt_error *err);

int text_input_read(const struct text_input *text, const int64_t *samples, int64_t count,
                    struct buffer arrays[TEXT_ARRAYS], struct pt_error *err);

/* Copies the tokenizer's files into folder. */
int text_input_export_tokenizer(const struct text_input *text, const char *folder,
                                struct pt_error *err);

/* Makes the same arrays from text, as the tokenize stage and text_input_read would together. */
struct text_reader {
    struct tokenizer *tokenizer;
    int32_t *ids; /* [max_length] */
    int64_t max_length;
};

/* Refuses another tokenizer than the format's. reader must be zeroed. */
int text_reader_open(struct text_reader *reader, const char *tokenizer_folder,
                     const struct text_format *format, struct pt_error *err);
/* Also after a failed open. */
void text_reader_close(struct text_reader *reader);

/* Appends one sample. The arrays start empty. */
int text_reader_add(struct text_reader *reader, const char *text, struct buffer arrays[TEXT_ARRAYS],
                    struct pt_error *err);

/* Appends the text that ids spell, less the special tokens and any id that no token has. It is
 * valid UTF-8 without a NUL, whatever the ids are. */
int text_reader_decode(const struct text_reader *reader, const int32_t *ids, int64_t count,
                       struct buffer *text, struct pt_error *err);
