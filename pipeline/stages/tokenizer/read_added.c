/* pipeline/stages/tokenizer/read_added.c - added and special tokens, which four files may declare.
 *
 * The first declaration of a token counts, so the files are read from the highest rank down. */
#include "pipeline/stages/tokenizer/read.h"

#include "base/text.h"

struct declaring {
    struct tokenizer *tokenizer;
    const struct tokenizer_files *files;

    /* These two older files count only while the settings have no added_tokens_decoder. */
    const cJSON *special_tokens_map;
    const cJSON *added_ids;
};

/* A token stands as a string, or as the "content" of an object. NULL if it is neither. */
static const char *content_of(const cJSON *value)
{
    return cJSON_IsObject(value) ? setting_string(value, "content") : cJSON_GetStringValue(value);
}

static int read_flags(const cJSON *value, struct added_token *token, struct pt_error *err)
{
    if (setting_require(value, "single_word", "false", err) < 0 ||
        setting_read_flag(value, "lstrip", &token->strips_left, err) < 0 ||
        setting_read_flag(value, "rstrip", &token->strips_right, err) < 0 ||
        setting_read_flag(value, "special", &token->is_special, err) < 0)
        return -1;

    token->is_normalized = !token->is_special;
    return setting_read_flag(value, "normalized", &token->is_normalized, err);
}

/* token holds what applies where value is silent. */
static int declare(struct tokenizer *tokenizer, struct added_token token, const cJSON *value,
                   struct pt_error *err)
{
    if (token.content == NULL)
        return pt_reject(err, "an added token must have a string as its \"content\"");
    if (read_flags(value, &token, err) < 0 ||
        added_tokens_declare(&tokenizer->added, token, err) < 0)
        return pt_wrap(err, "the added token '%.100s'", token.content);
    return 0;
}

/* From an object whose keys are the ids. */
static int declare_by_id(struct tokenizer *tokenizer, const cJSON *object, struct pt_error *err)
{
    const cJSON *value;

    cJSON_ArrayForEach(value, object) {
        struct added_token token = {.content = content_of(value)};
        int64_t id;

        if (value->string == NULL ||
            !text_to_integer(value->string, 0, VOCABULARY_MOST_TOKENS - 1, &id))
            return pt_reject(err, "added_tokens_decoder must be an object whose keys are ids");

        token.id = (int32_t)id;
        if (declare(tokenizer, token, value, err) < 0)
            return -1;
    }
    return 0;
}

/* From an array of objects that hold their ids, or from an object that gives each content's id. */
static int declare_with_ids(struct tokenizer *tokenizer, const cJSON *tokens, struct pt_error *err)
{
    bool is_array = cJSON_IsArray(tokens);
    const cJSON *value;

    cJSON_ArrayForEach(value, tokens) {
        struct added_token token = {.content = is_array ? content_of(value) : value->string};

        if (setting_read_id(is_array ? json_member(value, "id") : value, &token.id, err) < 0)
            return pt_wrap(err, "an added token");
        if (declare(tokenizer, token, value, err) < 0)
            return -1;
    }
    return 0;
}

static int32_t find_id(const struct declaring *declaring, const char *content)
{
    const struct tokenizer *tokenizer = declaring->tokenizer;
    int32_t id = added_tokens_find(&tokenizer->added, content);
    struct pt_error unused; /* a bad id is reported with the rest of its file */

    if (id == NO_TOKEN)
        id = vocabulary_find(&tokenizer->vocabulary, content, strlen(content));
    if (id == NO_TOKEN)
        setting_read_id(json_member(declaring->added_ids, content), &id, &unused);
    return id;
}

/* Returns the token's id. transformers would make one up for a token that has none, but no model
 * would have an embedding for it. */
static int32_t declare_special(const struct declaring *declaring, struct added_token token,
                               const cJSON *value, struct pt_error *err)
{
    if (token.content == NULL)
        return pt_reject(err, "must be a string, or an object with a \"content\"");

    token.id = find_id(declaring, token.content);
    token.is_special = true;
    if (token.id == NO_TOKEN)
        return pt_reject(err,
                         "the vocabulary has no token '%.100s'; name one that it has in "
                         "tokenizer_config.json%s",
                         token.content,
                         declaring->files->is_used[FILE_LINES]
                             ? ", and see that each line of vocab.txt is one token and nothing else"
                             : "");
    return declare(declaring->tokenizer, token, value, err) < 0 ? -1 : token.id;
}

static int declare_role(const struct declaring *declaring, enum special_token role,
                        struct pt_error *err)
{
    struct tokenizer *tokenizer = declaring->tokenizer;
    const char *key = special_token_keys[role];
    const cJSON *value = json_member(declaring->special_tokens_map, key);

    if (value == NULL)
        value = json_member(declaring->files->json[FILE_SETTINGS], key);

    struct added_token token = {
        .content = value != NULL ? content_of(value) : tokenizer->family->special_tokens[role],
        .strips_left = role == SPECIAL_MASK && tokenizer->family->mask_strips_left,
    };

    tokenizer->special_ids[role] = NO_TOKEN;
    if (value != NULL ? cJSON_IsNull(value) : token.content == NULL)
        return 0;

    tokenizer->special_ids[role] = declare_special(declaring, token, value, err);
    return tokenizer->special_ids[role] < 0 ? pt_wrap(err, "%s", key) : 0;
}

static int declare_extra(const struct declaring *declaring, const cJSON *value,
                         struct pt_error *err)
{
    struct added_token token = {.content = content_of(value)};

    return declare_special(declaring, token, value, err);
}

static bool is_role(const char *key)
{
    for (int role = 0; role < SPECIAL_TOKENS; role++)
        if (strcmp(key, special_token_keys[role]) == 0)
            return true;
    return false;
}

/* Special tokens without a role: in a list, or under a key of their own such as "title_token". */
static int declare_extras(const struct declaring *declaring, const cJSON *settings,
                          struct pt_error *err)
{
    const cJSON *member;
    const cJSON *value;

    cJSON_ArrayForEach(member, settings) {
        const char *key = member->string;

        if (text_ends_with(key, "_token") && !is_role(key) && cJSON_IsString(member) &&
            declare_extra(declaring, member, err) < 0)
            return pt_wrap(err, "%.100s", key);

        if (strcmp(key, "additional_special_tokens") != 0 &&
            strcmp(key, "extra_special_tokens") != 0)
            continue;

        cJSON_ArrayForEach(value, member) {
            if (declare_extra(declaring, value, err) < 0)
                return pt_wrap(err, "%s", key);
        }
    }
    return 0;
}

static int declare_specials(const struct declaring *declaring, struct pt_error *err)
{
    for (int role = 0; role < SPECIAL_TOKENS; role++)
        if (declare_role(declaring, (enum special_token)role, err) < 0)
            return -1;

    if (declare_extras(declaring, declaring->special_tokens_map, err) < 0)
        return -1;
    return declare_extras(declaring, declaring->files->json[FILE_SETTINGS], err);
}

int read_added_tokens(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                      struct pt_error *err)
{
    const cJSON *by_id = json_member(files->json[FILE_SETTINGS], "added_tokens_decoder");
    const cJSON *listed = json_member(files->json[FILE_WHOLE], "added_tokens");
    struct declaring declaring = {.tokenizer = tokenizer, .files = files};

    if (by_id == NULL) {
        declaring.special_tokens_map = files->json[FILE_SPECIAL_TOKENS];
        declaring.added_ids = files->json[FILE_ADDED_TOKENS];
    }

    if (declare_by_id(tokenizer, by_id, err) < 0)
        return pt_wrap(err, "%s", files->paths[FILE_SETTINGS]);
    if (declare_with_ids(tokenizer, listed, err) < 0)
        return pt_wrap(err, "%s", files->paths[FILE_WHOLE]);
    if (declare_specials(&declaring, err) < 0)
        return pt_wrap(err, "%s", files->folder);
    if (declare_with_ids(tokenizer, declaring.added_ids, err) < 0)
        return pt_wrap(err, "%s", files->paths[FILE_ADDED_TOKENS]);
    return 0;
}
