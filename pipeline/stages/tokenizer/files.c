#include "pipeline/stages/tokenizer/files.h"

#include "base/memory.h"
#include "base/text.h"
#include "pipeline/stages/wordpiece/vocabulary.h"

#define REMEDY                                                                                     \
    "use a train_tokenizer or pretrained stage, or a folder with tokenizer.json, vocab.txt, or "   \
    "vocab.json and merges.txt"

const char *const tokenizer_file_names[TOKENIZER_FILES] = {
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
};

static const char *const sentencepiece_files[] = {
    "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model",
    "spm.model",    "tokenizer.model",
};

static int refuse_folder(const struct tokenizer_files *files, struct pt_error *err)
{
    char path[PATH_MAX];

    if (!path_is_folder(files->folder))
        return pt_reject(err, "%s: is not a folder; " REMEDY, files->folder);

    for (size_t i = 0; i < COUNT_OF(sentencepiece_files); i++)
        if (path_format(path, err, "%s/%s", files->folder, sentencepiece_files[i]) == 0 &&
            path_exists(path))
            return pt_reject(err, "%s: a SentencePiece tokenizer " UNSUPPORTED, path);

    if (files->is_used[FILE_VOCABULARY])
        return pt_reject(err, "%s: has vocab.json but no merges.txt; BPE needs both",
                         files->folder);
    if (files->is_used[FILE_MERGES])
        return pt_reject(err, "%s: has merges.txt but no vocab.json; BPE needs both",
                         files->folder);
    return pt_reject(err, "%s: holds no tokenizer; " REMEDY, files->folder);
}

int tokenizer_files_find(struct tokenizer_files *files, const char *folder, struct pt_error *err)
{
    bool *is_used = files->is_used;

    *files = (struct tokenizer_files){.folder = folder};
    for (int i = 0; i < TOKENIZER_FILES; i++) {
        if (path_format(files->paths[i], err, "%s/%s", folder, tokenizer_file_names[i]) < 0)
            return -1;
        is_used[i] = path_is_taken(files->paths[i]);
    }

    if (is_used[FILE_WHOLE])
        is_used[FILE_LINES] = false;
    if (is_used[FILE_WHOLE] || is_used[FILE_LINES]) {
        is_used[FILE_VOCABULARY] = false;
        is_used[FILE_MERGES] = false;
        return 0;
    }
    return is_used[FILE_VOCABULARY] && is_used[FILE_MERGES] ? 0 : refuse_folder(files, err);
}

int tokenizer_files_load(struct tokenizer_files *files, struct pt_error *err)
{
    for (int i = 0; i < TOKENIZER_FILES; i++) {
        if (!files->is_used[i] || !text_ends_with(files->paths[i], ".json"))
            continue;

        files->json[i] = json_load(files->paths[i], err);
        if (files->json[i] == NULL)
            return -1;
        if (!cJSON_IsObject(files->json[i]))
            return pt_reject(err, "%s: must hold a JSON object", files->paths[i]);
    }
    return 0;
}

void tokenizer_files_free(struct tokenizer_files *files)
{
    for (int i = 0; i < TOKENIZER_FILES; i++)
        cJSON_Delete(files->json[i]);
}

const char *setting_string(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(json_member(object, key));
}

int setting_read_flag(const cJSON *object, const char *key, bool *flag, struct pt_error *err)
{
    const cJSON *value = json_member(object, key);

    if (cJSON_IsBool(value))
        *flag = cJSON_IsTrue(value);
    else if (value != NULL && !cJSON_IsNull(value))
        return pt_reject(err, "%s must be true or false", key);
    return 0;
}

int setting_require(const cJSON *object, const char *key, const char *supported,
                    struct pt_error *err)
{
    const cJSON *value = json_member(object, key);
    struct buffer given = {0};

    if (value == NULL || cJSON_IsNull(value))
        return 0;

    json_print(&given, value, JSON_ONE_LINE);

    int result = buffer_check(&given, err);

    if (result == 0 && strcmp(buffer_text(&given), supported) != 0)
        result = pt_reject(err, "%s %.100s is not supported; use a tokenizer where it is %s", key,
                           buffer_text(&given), supported);

    buffer_free(&given);
    return result;
}

int setting_read_id(const cJSON *number, int32_t *id, struct pt_error *err)
{
    int64_t value;

    if (json_to_integer(number, 0, VOCABULARY_MOST_TOKENS - 1, &value, err) < 0)
        return pt_wrap(err, "its id");

    *id = (int32_t)value;
    return 0;
}
