/* The part of base/json.h that deals in trees and files. */
#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/number.h"
#include "base/output.h"

/* Up to here, a double cannot be the rounding of another integer. */
#define LARGEST_INTEGER ((INT64_C(1) << 53) - 1)

static _Thread_local bool ran_out_of_memory;

static void *allocate_and_remember(size_t size)
{
    void *memory = malloc(size);

    if (memory == NULL)
        ran_out_of_memory = true;
    return memory;
}

/* Before main, because the hooks are shared by all threads. */
__attribute__((constructor)) static void install_hooks(void)
{
    cJSON_Hooks hooks = {.malloc_fn = allocate_and_remember, .free_fn = free};

    cJSON_InitHooks(&hooks);
}

int json_check_memory(struct pt_error *err)
{
    if (ran_out_of_memory)
        return pt_fail(err, "out of memory: cannot build a JSON value");
    return 0;
}

static int read_text(const char *path, struct buffer *text, struct pt_error *err)
{
    enum encoding encoding = ENCODING_UNSEEN;
    struct buffer bytes = {0};
    int result = file_read(path, JSON_LARGEST_FILE_BYTES, &bytes, err);

    if (result == 0) {
        encoding_convert(&encoding, &bytes, true, text);
        result = buffer_check(text, err);
    }
    buffer_free(&bytes);
    return result;
}

cJSON *json_load(const char *path, struct pt_error *err)
{
    struct buffer text = {0};
    cJSON *value = NULL;

    if (read_text(path, &text, err) == 0)
        value = json_parse(buffer_text(&text), text.size, path, err);

    buffer_free(&text);
    return value;
}

static int save(const char *path, const cJSON *value, bool syncs, struct pt_error *err)
{
    struct buffer text = {0};
    int result = -1;

    json_print(&text, value, JSON_INDENTED);
    buffer_print(&text, "\n");

    if (buffer_check(&text, err) == 0)
        result = (syncs ? output_save : output_save_unsynced)(path, text.data, text.size, err);

    buffer_free(&text);
    return result;
}

int json_save(const char *path, const cJSON *value, struct pt_error *err)
{
    return save(path, value, true, err);
}

int json_save_unsynced(const char *path, const cJSON *value, struct pt_error *err)
{
    return save(path, value, false, err);
}

cJSON *json_member(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

static const cJSON *typed_member(const cJSON *object, const char *key,
                                 cJSON_bool (*has_type)(const cJSON *), const char *type,
                                 struct pt_error *err)
{
    const cJSON *member = json_member(object, key);

    if (member == NULL)
        pt_reject(err, "'%s' is missing", key);
    else if (!has_type(member))
        pt_reject(err, "'%s' must be %s", key, type);
    else
        return member;
    return NULL;
}

int json_to_integer(const cJSON *number, int64_t min, int64_t max, int64_t *value,
                    struct pt_error *err)
{
    double real = cJSON_GetNumberValue(number);

    min = larger(min, -LARGEST_INTEGER);
    max = smaller(max, LARGEST_INTEGER);

    if (real != trunc(real) || real < (double)min || real > (double)max)
        return pt_reject(err, "must be an integer from %" PRId64 " to %" PRId64, min, max);

    *value = (int64_t)real;
    return 0;
}

int json_get_integer(const cJSON *object, const char *key, int64_t min, int64_t max, int64_t *value,
                     struct pt_error *err)
{
    const cJSON *member = typed_member(object, key, cJSON_IsNumber, "an integer", err);

    if (member == NULL)
        return -1;
    if (json_to_integer(member, min, max, value, err) < 0)
        return pt_reject(err, "'%s' %s", key, err->text);
    return 0;
}

int json_get_number(const cJSON *object, const char *key, double *value, struct pt_error *err)
{
    const cJSON *member = typed_member(object, key, cJSON_IsNumber, "a number", err);

    if (member == NULL)
        return -1;

    *value = member->valuedouble;
    return 0;
}

const char *json_get_string(const cJSON *object, const char *key, struct pt_error *err)
{
    return cJSON_GetStringValue(typed_member(object, key, cJSON_IsString, "a string", err));
}

const cJSON *json_get_array(const cJSON *object, const char *key, struct pt_error *err)
{
    return typed_member(object, key, cJSON_IsArray, "an array", err);
}

const cJSON *json_get_object(const cJSON *object, const char *key, struct pt_error *err)
{
    return typed_member(object, key, cJSON_IsObject, "an object", err);
}

cJSON *json_create_document(const char *format, int version)
{
    cJSON *document = cJSON_CreateObject();

    cJSON_AddStringToObject(document, "format", format);
    cJSON_AddNumberToObject(document, "version", version);
    return document;
}

int json_check_document(const cJSON *document, const char *format, int newest, struct pt_error *err)
{
    const char *found = cJSON_GetStringValue(json_member(document, "format"));
    int64_t version;

    if (found == NULL)
        return pt_reject(err, "has no 'format', so it is not a '%s' file", format);
    if (strcmp(found, format) != 0)
        return pt_reject(err, "has the format '%.80s', not '%s'", found, format);

    if (json_get_integer(document, "version", 1, INT_MAX, &version, err) < 0)
        return -1;
    return pt_check_version(format, version, newest, err);
}

cJSON *json_load_document(const char *path, const char *format, int newest, struct pt_error *err)
{
    cJSON *document = json_load(path, err);

    if (document != NULL && json_check_document(document, format, newest, err) < 0) {
        pt_wrap(err, "%s", path);
        cJSON_Delete(document);
        return NULL;
    }
    return document;
}
