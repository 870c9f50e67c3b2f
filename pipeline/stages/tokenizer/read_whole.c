/* pipeline/stages/tokenizer/read_whole.c - tokenizer.json, step by step.
 *
 * Its padding and truncation are the caller's business, and its decoder changes no id. */
#include "pipeline/stages/tokenizer/read.h"

#include "pipeline/stages/wordpiece/words.h"

#define NONE "none"

static const char *type_of(const cJSON *step)
{
    const char *type = setting_string(step, "type");

    return type != NULL ? type : step == NULL || cJSON_IsNull(step) ? NONE : "unnamed";
}

static bool has_type(const cJSON *step, const char *type)
{
    return strcmp(type_of(step), type) == 0;
}

static int require_type(const cJSON *whole, const char *key, const char *type, struct pt_error *err)
{
    const cJSON *step = json_member(whole, key);

    if (!has_type(step, type))
        return pt_reject(err, "the %s '%.100s' " UNSUPPORTED, key, type_of(step));
    return 0;
}

/* Early files leave it to the model's members to tell its type. */
static const char *type_of_model(const cJSON *model)
{
    if (!has_type(model, "unnamed"))
        return type_of(model);
    if (json_member(model, "merges") != NULL)
        return "BPE";
    if (json_member(model, "max_input_chars_per_word") != NULL)
        return "WordPiece";
    return cJSON_IsArray(json_member(model, "vocab")) ? "Unigram" : "WordLevel";
}

static int read_vocabulary(struct tokenizer *tokenizer, const cJSON *model, struct pt_error *err)
{
    const cJSON *vocabulary = json_get_object(model, "vocab", err);

    return vocabulary != NULL ? read_vocabulary_object(tokenizer, vocabulary, err) : -1;
}

static int read_normalizer(struct normalizer *normalizer, const cJSON *step, struct pt_error *err)
{
    if (setting_require(step, "clean_text", "true", err) < 0 ||
        setting_read_flag(step, "handle_chinese_chars", &normalizer->split_ideographs, err) < 0 ||
        setting_read_flag(step, "lowercase", &normalizer->lower_case, err) < 0)
        return -1;

    normalizer->strip_accents = normalizer->lower_case;
    return setting_read_flag(step, "strip_accents", &normalizer->strip_accents, err);
}

static int read_wordpiece(struct tokenizer *tokenizer, const cJSON *whole, struct pt_error *err)
{
    const cJSON *model = json_member(whole, "model");

    tokenizer->model = MODEL_WORDPIECE;
    if (require_type(whole, "normalizer", "BertNormalizer", err) < 0 ||
        require_type(whole, "pre_tokenizer", "BertPreTokenizer", err) < 0 ||
        setting_require(model, "continuing_subword_prefix", "\"" CONTINUATION "\"", err) < 0 ||
        setting_require(model, "max_input_chars_per_word", "100", err) < 0 ||
        read_normalizer(&tokenizer->normalizer, json_member(whole, "normalizer"), err) < 0 ||
        read_vocabulary(tokenizer, model, err) < 0)
        return -1;

    const char *unknown = json_get_string(model, "unk_token", err);

    if (unknown == NULL)
        return -1;

    tokenizer->unknown_id = vocabulary_find(&tokenizer->vocabulary, unknown, strlen(unknown));
    return 0;
}

static int read_merge(struct tokenizer *tokenizer, const cJSON *merge, struct pt_error *err)
{
    if (cJSON_IsString(merge))
        return bpe_add_line(&tokenizer->bpe, &tokenizer->vocabulary, merge->valuestring, err);

    const char *left = cJSON_GetStringValue(cJSON_GetArrayItem(merge, 0));
    const char *right = cJSON_GetStringValue(cJSON_GetArrayItem(merge, 1));

    if (cJSON_GetArraySize(merge) != 2 || left == NULL || right == NULL ||
        strpbrk(left, " \t") != NULL || strpbrk(right, " \t") != NULL)
        return pt_reject(err, "must be a string, or a pair of byte-level tokens");
    return bpe_add_pair(&tokenizer->bpe, &tokenizer->vocabulary, text_span_of(left),
                        text_span_of(right), err);
}

static int read_merges(struct tokenizer *tokenizer, const cJSON *model, struct pt_error *err)
{
    const cJSON *merges = json_get_array(model, "merges", err);
    const cJSON *merge;
    int index = 0;

    cJSON_ArrayForEach(merge, merges) {
        if (read_merge(tokenizer, merge, err) < 0)
            return pt_wrap(err, "merges[%d]", index);
        index++;
    }
    return merges != NULL ? 0 : -1;
}

static int read_bpe(struct tokenizer *tokenizer, const cJSON *whole, struct pt_error *err)
{
    const cJSON *model = json_member(whole, "model");
    const cJSON *splitter = json_member(whole, "pre_tokenizer");

    tokenizer->model = MODEL_BPE;
    if (cJSON_IsTrue(json_member(model, "byte_fallback")))
        return pt_reject(err, "SentencePiece's BPE, with byte_fallback, " UNSUPPORTED);

    if (require_type(whole, "normalizer", NONE, err) < 0 ||
        require_type(whole, "pre_tokenizer", "ByteLevel", err) < 0 ||
        setting_require(splitter, "use_regex", "true", err) < 0 ||
        setting_require(model, "dropout", "0", err) < 0 ||
        setting_require(model, "continuing_subword_prefix", "\"\"", err) < 0 ||
        setting_require(model, "end_of_word_suffix", "\"\"", err) < 0 ||
        setting_require(model, "ignore_merges", "false", err) < 0 ||
        setting_read_flag(splitter, "add_prefix_space", &tokenizer->add_prefix_space, err) < 0 ||
        read_vocabulary(tokenizer, model, err) < 0)
        return -1;
    return read_merges(tokenizer, model, err);
}

/* If *item is a special token, reads its id and moves on to the next item. */
static int take_special_item(const cJSON *step, const cJSON **item, int32_t *id,
                             struct pt_error *err)
{
    const char *name = setting_string(json_member(*item, "SpecialToken"), "id");

    if (name == NULL)
        return 0;

    const cJSON *ids = json_member(json_member(json_member(step, "special_tokens"), name), "ids");

    if (cJSON_GetArraySize(ids) != 1)
        return pt_reject(err, "the template's token '%.100s' must have one id", name);

    *item = (*item)->next;
    return setting_read_id(ids->child, id, err);
}

static int read_template(struct tokenizer *tokenizer, const cJSON *step, struct pt_error *err)
{
    const cJSON *item = cJSON_GetArrayItem(json_member(step, "single"), 0);

    if (take_special_item(step, &item, &tokenizer->start_id, err) < 0)
        return -1;

    if (json_member(item, "Sequence") != NULL) {
        item = item->next;
        if (take_special_item(step, &item, &tokenizer->end_id, err) < 0)
            return -1;
        if (item == NULL)
            return 0;
    }
    return pt_reject(err, "a template that is not the text, with at most one token on each "
                          "side, " UNSUPPORTED);
}

static int read_post_processor(struct tokenizer *tokenizer, const cJSON *step, struct pt_error *err)
{
    if (has_type(step, NONE) || has_type(step, "ByteLevel"))
        return 0;
    if (has_type(step, "TemplateProcessing"))
        return read_template(tokenizer, step, err);
    if (!has_type(step, "BertProcessing") && !has_type(step, "RobertaProcessing"))
        return pt_reject(err, "the post_processor '%.100s' " UNSUPPORTED, type_of(step));

    /* Each is a token and its id. */
    const cJSON *start = cJSON_GetArrayItem(json_member(step, "cls"), 1);
    const cJSON *end = cJSON_GetArrayItem(json_member(step, "sep"), 1);

    if (setting_read_id(start, &tokenizer->start_id, err) < 0 ||
        setting_read_id(end, &tokenizer->end_id, err) < 0)
        return pt_wrap(err, "the post_processor's cls or sep");
    return 0;
}

int read_whole_file(struct tokenizer *tokenizer, const cJSON *whole, struct pt_error *err)
{
    const char *type = type_of_model(json_member(whole, "model"));
    bool is_bpe = strcmp(type, "BPE") == 0;

    if (!is_bpe && strcmp(type, "WordPiece") != 0)
        return pt_reject(err, "the model '%.100s' " UNSUPPORTED, type);
    if ((is_bpe ? read_bpe : read_wordpiece)(tokenizer, whole, err) < 0)
        return -1;
    return read_post_processor(tokenizer, json_member(whole, "post_processor"), err);
}
