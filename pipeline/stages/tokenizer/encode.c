/* pipeline/stages/tokenizer/encode.c - the steps from text to ids, in Hugging Face's order.
 *
 * Added tokens are taken out of the raw text, what lies between them is normalized, and the added
 * tokens for normalized text are taken out of that. The rest is cut into words, and those into
 * pieces. Each step stops once the row has overflowed. */
#include "pipeline/stages/tokenizer/parts.h"

#include "pipeline/stages/tokenizer/byte_words.h"
#include "pipeline/stages/wordpiece/words.h"

typedef int text_encoder(struct tokenizer *tokenizer, struct text_span text, struct token_row *row,
                         struct pt_error *err);

static void start_row(struct token_row *row, struct token_frame frame)
{
    *row = (struct token_row){.ids = row->ids, .max_length = row->max_length, .frame = frame};
}

/* Leaves room for the end token. */
static bool append(int32_t id, struct token_row *row)
{
    if (row->length + (row->frame.end_id != NO_TOKEN) >= row->max_length) {
        row->is_cut = true;
        return false;
    }

    row->ids[row->length++] = id;
    return true;
}

static void append_pieces(const struct tokenizer *tokenizer, const int32_t *ids, size_t count,
                          struct token_row *row)
{
    for (size_t i = 0; i < count && append(ids[i], row); i++)
        row->unknown += ids[i] == tokenizer->unknown_id;
}

static int cut_word(struct tokenizer *tokenizer, struct text_span word, struct pt_error *err)
{
    buffer_truncate(&tokenizer->pieces, 0);
    if (tokenizer->model == MODEL_BPE)
        return bpe_cut(&tokenizer->bpe, word, &tokenizer->pieces, err);

    int32_t ids[WORD_MOST_CHARACTERS];
    int count = word_cut(&tokenizer->vocabulary, word, ids);

    if (count == 0)
        ids[count++] = tokenizer->unknown_id;
    buffer_append(&tokenizer->pieces, ids, count * sizeof *ids);
    return buffer_check(&tokenizer->pieces, err);
}

static int encode_new_word(struct tokenizer *tokenizer, struct text_span word,
                           struct token_row *row, struct pt_error *err)
{
    if (cut_word(tokenizer, word, err) < 0)
        return -1;

    append_pieces(tokenizer, (const int32_t *)tokenizer->pieces.data,
                  tokenizer->pieces.size / sizeof(int32_t), row);
    return 0;
}

static int encode_word(struct tokenizer *tokenizer, struct text_span word, struct token_row *row,
                       struct pt_error *err)
{
    if (text_span_size(word) > WORD_KEY_BYTES)
        return encode_new_word(tokenizer, word, row, err);

    struct word_key key = word_key_of(word);
    struct cached_word *slot = word_cache_slot(tokenizer->cache, key);
    const struct buffer *pieces = &tokenizer->pieces;

    if (word_keys_match(slot->key, key)) {
        append_pieces(tokenizer, slot->ids, slot->count, row);
        return 0;
    }

    if (encode_new_word(tokenizer, word, row, err) < 0)
        return -1;

    if (pieces->size <= sizeof slot->ids) {
        slot->key = key;
        slot->count = (uint32_t)(pieces->size / sizeof *slot->ids);
        memcpy(slot->ids, pieces->data, pieces->size);
    }
    return 0;
}

/* Points text at a copy, which has the blank that BPE may want before it, and room after it for the
 * last word's key to be read. */
static int pad(struct tokenizer *tokenizer, struct text_span *text, struct pt_error *err)
{
    size_t blanks = tokenizer->add_prefix_space && *text->start != ' ';
    size_t size = text_span_size(*text);

    buffer_truncate(&tokenizer->padded, 0);

    char *copy = buffer_extend(&tokenizer->padded, blanks + size + WORD_KEY_BYTES);

    if (copy == NULL)
        return buffer_check(&tokenizer->padded, err);

    copy[0] = ' ';
    memcpy(copy + blanks, text->start, size);
    memset(copy + blanks + size, 0, WORD_KEY_BYTES);
    *text = (struct text_span){copy, copy + blanks + size};
    return 0;
}

static int encode_words(struct tokenizer *tokenizer, struct text_span text, struct token_row *row,
                        struct pt_error *err)
{
    bool is_bpe = tokenizer->model == MODEL_BPE;

    if (pad(tokenizer, &text, err) < 0)
        return -1;

    while (!row->is_cut) {
        struct text_span word = is_bpe ? byte_word_first(text) : word_first(text);

        if (word.start == word.end)
            break;
        if (encode_word(tokenizer, word, row, err) < 0)
            return -1;
        text.start = word.end;
    }
    return 0;
}

/* Appends the tokens that the finder finds, and hands on each stretch of text between them. */
static int encode_around(struct tokenizer *tokenizer, const struct token_finder *finder,
                         text_encoder *encode_between, struct text_span text, struct token_row *row,
                         struct pt_error *err)
{
    struct token_search search = {finder, text, text.start};
    struct text_span before;
    int32_t id;

    do {
        id = token_search_next(&search, &before);
        if (text_span_size(before) > 0 && encode_between(tokenizer, before, row, err) < 0)
            return -1;
    } while (id != NO_TOKEN && append(id, row));
    return 0;
}

static int encode_normalized(struct tokenizer *tokenizer, struct text_span text,
                             struct token_row *row, struct pt_error *err)
{
    if (tokenizer->model == MODEL_WORDPIECE &&
        normalizer_apply(&tokenizer->normalizer, &text, err) < 0)
        return -1;
    return encode_around(tokenizer, &tokenizer->added.normalized, encode_words, text, row, err);
}

int tokenizer_encode_framed(struct tokenizer *tokenizer, const char *text, struct token_frame frame,
                            struct token_row *row, struct pt_error *err)
{
    start_row(row, frame);
    row->is_empty = *text == '\0';

    if (frame.start_id != NO_TOKEN)
        append(frame.start_id, row);
    if (encode_around(tokenizer, &tokenizer->added.raw, encode_normalized, text_span_of(text), row,
                      err) < 0)
        return -1;
    if (frame.end_id != NO_TOKEN)
        row->ids[row->length++] = frame.end_id;
    return 0;
}

int tokenizer_encode(struct tokenizer *tokenizer, const char *text, struct token_row *row,
                     struct pt_error *err)
{
    return tokenizer_encode_framed(tokenizer, text, tokenizer_frame(tokenizer), row, err);
}

#define OTHER_TOKENIZER "; set 'tokenizer' to the one that made these ids"

/* A tokenizer may have either of the two tokens, or neither. */
static bool is_framed(const int32_t *ids, int64_t count, int32_t start, int32_t end)
{
    if (count < (start != NO_TOKEN) + (end != NO_TOKEN))
        return false;
    return (start == NO_TOKEN || ids[0] == start) && (end == NO_TOKEN || ids[count - 1] == end);
}

int tokenizer_adopt(const struct tokenizer *tokenizer, const int32_t *ids, int64_t count,
                    struct token_row *row, struct pt_error *err)
{
    int32_t start = tokenizer->start_id;
    int32_t end = tokenizer->end_id;

    if (!is_framed(ids, count, start, end))
        return pt_reject(err,
                         "does not lie between the tokenizer's start token, %d, and its end "
                         "token, %d" OTHER_TOKENIZER,
                         start, end);

    start_row(row, tokenizer_frame(tokenizer));
    for (int64_t i = 0; i < count - (end != NO_TOKEN); i++) {
        if (ids[i] >= tokenizer->size)
            return pt_reject(err, "has the id %d, but the tokenizer has %d tokens" OTHER_TOKENIZER,
                             ids[i], (int)tokenizer->size);
        append_pieces(tokenizer, &ids[i], 1, row);
    }
    if (end != NO_TOKEN)
        row->ids[row->length++] = end;
    return 0;
}
