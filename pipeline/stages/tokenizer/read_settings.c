/* pipeline/stages/tokenizer/read_settings.c - the family, and tokenizer_config.json's switches.
 *
 * A named class of transformers takes only tokens from tokenizer.json. Its switches are those of
 * tokenizer_config.json, or else its own defaults. */
#include "pipeline/stages/tokenizer/read.h"

/* transformers writes 1e30 for a length that it does not know. */
#define MOST_MODEL_LENGTH 1e9

static const struct family *family_of_vocabulary(const struct tokenizer *tokenizer)
{
    const char *start = roberta_family.special_tokens[SPECIAL_CLS];
    const char *end = gpt2_family.special_tokens[SPECIAL_EOS];
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;

    if (tokenizer->model == MODEL_WORDPIECE)
        return &bert_family;
    if (vocabulary_find(vocabulary, start, strlen(start)) == NO_TOKEN &&
        vocabulary_find(vocabulary, end, strlen(end)) != NO_TOKEN)
        return &gpt2_family;
    return &roberta_family;
}

static int adopt_family(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                        const struct family *family, struct pt_error *err)
{
    tokenizer->family = family;
    if (family == NULL)
        return pt_reject(err, "this kind of tokenizer " UNSUPPORTED);
    if (family == &generic_family)
        return files->is_used[FILE_WHOLE] ? 0 : pt_reject(err, "needs a tokenizer.json; add it");
    if (family->model != tokenizer->model)
        return pt_reject(err,
                         "does not go with a %s vocabulary; take all files from the same "
                         "tokenizer",
                         tokenizer->model == MODEL_BPE ? "BPE" : "WordPiece");
    return 0;
}

static int choose_family(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                         struct pt_error *err)
{
    bool is_in_settings = setting_string(files->json[FILE_SETTINGS], "tokenizer_class") != NULL;
    enum tokenizer_file file = is_in_settings ? FILE_SETTINGS : FILE_MODEL_CONFIG;
    const char *class_name = setting_string(files->json[file], "tokenizer_class");
    const char *model_type = setting_string(files->json[file], "model_type");

    if (class_name != NULL) {
        if (adopt_family(tokenizer, files, family_of_class(class_name), err) < 0)
            return pt_wrap(err, "%s: tokenizer_class '%.100s'", files->paths[file], class_name);
    } else if (model_type != NULL) {
        if (adopt_family(tokenizer, files, family_of_model_type(model_type), err) < 0)
            return pt_wrap(err, "%s: model_type '%.100s'", files->paths[file], model_type);
    } else {
        tokenizer->family =
            files->is_used[FILE_WHOLE] ? &generic_family : family_of_vocabulary(tokenizer);
    }
    return 0;
}

static int read_bert_switches(struct normalizer *normalizer, const cJSON *settings,
                              struct pt_error *err)
{
    /* Here tokenizers would keep case and transformers would not, so neither is safe to assume. */
    if (!normalizer->lower_case && !cJSON_IsBool(json_member(settings, "do_lower_case")))
        return pt_reject(err, "does not set do_lower_case, whose default is true, but "
                              "tokenizer.json keeps case; add \"do_lower_case\": false");
    if (setting_read_flag(settings, "do_lower_case", &normalizer->lower_case, err) < 0)
        return -1;

    normalizer->strip_accents = normalizer->lower_case;
    normalizer->split_ideographs = true;
    if (setting_read_flag(settings, "strip_accents", &normalizer->strip_accents, err) < 0)
        return -1;
    return setting_read_flag(settings, "tokenize_chinese_chars", &normalizer->split_ideographs,
                             err);
}

static int read_bpe_switches(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                             struct pt_error *err)
{
    const cJSON *settings = files->json[FILE_SETTINGS];

    if (!tokenizer->family->frames_rows && !files->is_used[FILE_WHOLE] &&
        (setting_require(settings, "add_bos_token", "false", err) < 0 ||
         setting_require(settings, "add_eos_token", "false", err) < 0))
        return -1;

    tokenizer->add_prefix_space = false;
    return setting_read_flag(settings, "add_prefix_space", &tokenizer->add_prefix_space, err);
}

static int read_switches(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                         struct pt_error *err)
{
    const cJSON *settings = files->json[FILE_SETTINGS];
    const cJSON *length = json_member(settings, "model_max_length");

    if (cJSON_IsNumber(length) && length->valuedouble > 0 &&
        length->valuedouble < MOST_MODEL_LENGTH)
        tokenizer->model_max_length = length->valueint;

    if (setting_require(settings, "split_special_tokens", "false", err) < 0 ||
        setting_require(settings, "truncation_side", "\"right\"", err) < 0)
        return -1;

    if (tokenizer->family == &generic_family)
        return 0;
    if (tokenizer->model == MODEL_WORDPIECE)
        return read_bert_switches(&tokenizer->normalizer, settings, err);
    return read_bpe_switches(tokenizer, files, err);
}

int read_settings(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                  struct pt_error *err)
{
    if (choose_family(tokenizer, files, err) < 0)
        return -1;
    if (read_switches(tokenizer, files, err) < 0)
        return pt_wrap(err, "%s", files->paths[FILE_SETTINGS]);
    return 0;
}
