/* Checking what a user wrote against its table.
 *
 * Each resolve_ function adds its result to a parent under a name, so that a failure anywhere
 * leaves one tree to delete. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "base/text.h"

#define LARGEST_EXACT_INTEGER 0x1p53

/* Where a resolved value goes, and what errors call it. */
struct place {
    cJSON *parent;
    const char *name;
    char path[256];
};

static int resolve(const struct option *option, const cJSON *value, const struct place *place,
                   struct pt_error *err);

static struct place place_inside(const struct place *outer, cJSON *object, const char *name)
{
    struct place place = {.parent = object, .name = name};

    snprintf(place.path, sizeof place.path, "%.190s%s%.64s", outer->path, *outer->path ? "." : "",
             name);
    return place;
}

static int place_copy(const struct place *place, const cJSON *value, struct pt_error *err)
{
    cJSON *copy = cJSON_Duplicate(value, true);

    if (cJSON_AddItemToObject(place->parent, place->name, copy))
        return 0;

    cJSON_Delete(copy);
    return pt_fail(err, "out of memory");
}

static bool is_given(const cJSON *value)
{
    return value && !cJSON_IsNull(value);
}

static bool takes_text(const struct option *option)
{
    return option->type == OPTION_STRING || option->type == OPTION_INPUT;
}

/* Whether the user wrote "3" or "true" for 3 or true. */
static bool is_needlessly_quoted(const struct option *option, const cJSON *value)
{
    struct pt_error unused;

    if (!cJSON_IsString(value) || takes_text(option))
        return false;

    cJSON *bare = json_parse(value->valuestring, strlen(value->valuestring), "", &unused);
    cJSON *resolved = is_given(bare) ? options_resolve(option, bare, "", &unused) : NULL;
    bool would_pass = resolved != NULL;

    cJSON_Delete(resolved);
    cJSON_Delete(bare);
    return would_pass;
}

static void describe_found(const cJSON *value, struct buffer *out)
{
    if (cJSON_IsObject(value) || cJSON_IsArray(value)) {
        buffer_print(out, "%s", cJSON_IsObject(value) ? "an object" : "a list");
        return;
    }
    if (cJSON_IsString(value))
        buffer_print(out, "the string ");
    json_print(out, value, JSON_ONE_LINE);
}

/* For a value that is missing, of the wrong type or out of range. */
static int refuse(const struct option *option, const cJSON *value, const struct place *place,
                  struct pt_error *err)
{
    struct buffer wanted = {0};
    struct buffer found = {0};

    options_describe(option, &wanted);

    if (is_given(value)) {
        describe_found(value, &found);
        pt_reject(err, "%s: found %.200s; it has to be %s%s", place->path, buffer_text(&found),
                  buffer_text(&wanted),
                  is_needlessly_quoted(option, value) ? ", so remove the quotes" : "");
    } else {
        pt_reject(err, "%s: is required; give it %s", place->path, buffer_text(&wanted));
    }

    buffer_free(&wanted);
    buffer_free(&found);
    return -1;
}

static bool fits(const struct option *option, double number)
{
    bool is_integer = number == floor(number) && fabs(number) <= LARGEST_EXACT_INTEGER;

    if (!isfinite(number) || (option->type != OPTION_REAL && !is_integer))
        return false;
    if (option->min == 0 && option->max == 0)
        return true;
    if (number < option->min)
        return false;
    return option->below_max ? number < option->max : number <= option->max;
}

static int resolve_number(const struct option *option, const cJSON *value,
                          const struct place *place, struct pt_error *err)
{
    if (!cJSON_IsNumber(value) || !fits(option, value->valuedouble))
        return refuse(option, value, place, err);

    /* Adding zero turns -0 into 0, so that the two give one key. */
    cJSON_AddNumberToObject(place->parent, place->name, value->valuedouble + 0.0);
    return 0;
}

static int spell_out(const cJSON *value, const struct place *place, struct pt_error *err)
{
    struct buffer text = {0};

    json_print(&text, value, JSON_ONE_LINE);
    cJSON_AddStringToObject(place->parent, place->name, buffer_text(&text));

    int result = buffer_check(&text, err);

    buffer_free(&text);
    return result;
}

static int check_choice(const struct option *option, const char *text, const struct place *place,
                        struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = text};

    for (const char *const *choice = option->choices; *choice; choice++) {
        if (strcmp(*choice, text) == 0)
            return 0;
        suggestion_offer(&suggestion, *choice);
    }
    return pt_reject(err, "%s: cannot be '%.100s'; %s", place->path, text,
                     suggestion_text(&suggestion));
}

static int resolve_text(const struct option *option, const cJSON *value, const struct place *place,
                        struct pt_error *err)
{
    if (option->is_word && (cJSON_IsNumber(value) || cJSON_IsBool(value)))
        return spell_out(value, place, err);
    if (option->may_be_list && cJSON_IsArray(value))
        return spell_out(value, place, err);
    if (!cJSON_IsString(value) && !cJSON_IsRaw(value))
        return refuse(option, value, place, err);

    const char *text = value->valuestring;

    if (option->type == OPTION_INPUT && (*text == '\0' || (option->stage_only && *text != '@')))
        return refuse(option, value, place, err);
    if (option->choices && check_choice(option, text, place, err) < 0)
        return -1;

    cJSON_AddStringToObject(place->parent, place->name, text);
    return 0;
}

static bool tables_have(const struct option *const *tables, size_t table_count, const char *name)
{
    for (size_t i = 0; i < table_count; i++)
        for (const struct option *option = tables[i]; option && option->key; option++)
            if (strcmp(option->key, name) == 0)
                return true;
    return false;
}

static int refuse_name(const struct option *const *tables, size_t table_count, const char *name,
                       const struct place *place, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = name};
    struct place inner = place_inside(place, NULL, name);

    for (size_t i = 0; i < table_count; i++)
        for (const struct option *option = tables[i]; option && option->key; option++)
            suggestion_offer(&suggestion, option->key);
    return pt_reject(err, "%s: unknown option; %s", inner.path, suggestion_text(&suggestion));
}

/* Resolves an object's members by its tables, in their order. */
static int resolve_members(const struct option *const *tables, size_t table_count,
                           const cJSON *value, const struct place *place, struct pt_error *err)
{
    cJSON *object = cJSON_AddObjectToObject(place->parent, place->name);
    const cJSON *member;

    /* Unknown names first: a misspelt option is often also a missing one. */
    cJSON_ArrayForEach(member, value)
        if (!tables_have(tables, table_count, member->string))
            return refuse_name(tables, table_count, member->string, place, err);

    for (size_t i = 0; i < table_count; i++) {
        for (const struct option *option = tables[i]; option && option->key; option++) {
            struct place inner = place_inside(place, object, option->key);

            if (resolve(option, json_member(value, option->key), &inner, err) < 0)
                return -1;
        }
    }
    return 0;
}

static int resolve_range(const struct option *option, const cJSON *value, const struct place *place,
                         struct pt_error *err)
{
    if (!cJSON_IsObject(value))
        return resolve_number(option, value, place, err);

    struct option ends[] = {*option, *option, {0}};
    const struct option *table = ends;

    for (size_t i = 0; i < 2; i++) {
        ends[i].key = i == 0 ? "min" : "max";
        ends[i].type = OPTION_INTEGER;
        ends[i].preset = NULL;
        ends[i].required = true;
    }
    if (resolve_members(&table, 1, value, place, err) < 0 || json_check_memory(err) < 0)
        return -1;

    const cJSON *range = json_member(place->parent, place->name);
    double min = json_member(range, "min")->valuedouble;
    double max = json_member(range, "max")->valuedouble;

    if (min > max)
        return pt_reject(err, "%s: min is %.0f, which is above max, %.0f; swap them", place->path,
                         min, max);
    return 0;
}

static int refuse_type(const struct option *option, const cJSON *type, const struct place *place,
                       struct pt_error *err)
{
    bool is_text = cJSON_IsString(type) || cJSON_IsRaw(type);
    struct suggestion suggestion = {.wrong = is_text ? type->valuestring : ""};
    struct place inner = place_inside(place, NULL, "type");

    for (size_t i = 0; option->variants[i]; i++)
        suggestion_offer(&suggestion, option->variants[i]->name);

    if (!is_text)
        return pt_reject(err, "%s: %s; choose from %s", inner.path,
                         is_given(type) ? "has to be a string" : "is required", suggestion.names);
    return pt_reject(err, "%s: unknown type '%.100s'; %s", inner.path, suggestion.wrong,
                     suggestion_text(&suggestion));
}

static cJSON *parse_preset(const struct option *option, const struct place *place,
                           struct pt_error *err)
{
    return json_parse(option->preset, strlen(option->preset), place->path, err);
}

static int resolve_variant(const struct option *option, const cJSON *value,
                           const struct place *place, struct pt_error *err)
{
    static const struct option type_table[] = {{.key = "type", .type = OPTION_STRING}, {0}};
    const struct option_variant *variant = options_choice(option->variants, value).variant;

    if (!variant)
        return refuse_type(option, json_member(value, "type"), place, err);

    const struct option *tables[] = {type_table, variant->options, option->fields};

    return resolve_members(tables, 3, value, place, err);
}

/* Lays the members of a variant that names no type over those of its default. */
static int resolve_adjusted(const struct option *option, const cJSON *value,
                            const struct place *place, struct pt_error *err)
{
    cJSON *adjusted = parse_preset(option, place, err);
    const cJSON *member;
    int result = adjusted ? 0 : -1;

    cJSON_ArrayForEach(member, value) {
        struct place inner = place_inside(place, adjusted, member->string);

        if (result == 0 && is_given(member)) {
            cJSON_DeleteItemFromObjectCaseSensitive(adjusted, member->string);
            result = place_copy(&inner, member, err);
        }
    }
    if (result == 0)
        result = resolve_variant(option, adjusted, place, err);

    cJSON_Delete(adjusted);
    return result;
}

static int resolve_map(const struct option *option, const cJSON *value, const struct place *place,
                       struct pt_error *err)
{
    cJSON *map = cJSON_AddObjectToObject(place->parent, place->name);
    const cJSON *member;

    cJSON_ArrayForEach(member, value) {
        struct place inner = place_inside(place, map, member->string);

        /* A dotted path has to name one option. */
        if (*member->string == '\0' || strchr(member->string, '.'))
            return pt_reject(err, "%s: the name '%.100s' is empty or holds a dot; rename it",
                             place->path, member->string);
        if (!is_given(member))
            continue;

        if (option->element ? resolve(option->element, member, &inner, err) < 0
                            : place_copy(&inner, member, err) < 0)
            return -1;
    }

    options_sort(map);
    return 0;
}

/* An element is resolved under its index as a name, which it loses as it joins the list. */
static int resolve_element(const struct option *element, const cJSON *value, cJSON *list,
                           const struct place *place, struct pt_error *err)
{
    char index[16];

    snprintf(index, sizeof index, "%d", cJSON_GetArraySize(list));
    struct place inner = place_inside(place, NULL, index);

    /* To leave it out would shift the others. */
    if (!is_given(value))
        return pt_reject(err, "%s: is null; remove it from the list", inner.path);

    cJSON *resolved =
        element ? options_resolve(element, value, inner.path, err) : cJSON_Duplicate(value, true);

    if (!resolved)
        return element ? -1 : pt_fail(err, "out of memory");

    cJSON_free(resolved->string);
    resolved->string = NULL;
    cJSON_AddItemToArray(list, resolved);
    return 0;
}

static int resolve_list(const struct option *option, const cJSON *value, const struct place *place,
                        struct pt_error *err)
{
    if (!cJSON_IsArray(value))
        return refuse(option, value, place, err);

    cJSON *list = cJSON_AddArrayToObject(place->parent, place->name);
    const cJSON *member;

    if (!list)
        return pt_fail(err, "out of memory");

    cJSON_ArrayForEach(member, value) {
        if (resolve_element(option->element, member, list, place, err) < 0)
            return -1;
    }
    return 0;
}

static int resolve_object(const struct option *option, const cJSON *value,
                          const struct place *place, struct pt_error *err)
{
    if (!cJSON_IsObject(value))
        return refuse(option, value, place, err);

    if (option->type == OPTION_OBJECT)
        return resolve_members(&option->fields, 1, value, place, err);
    if (option->type == OPTION_MAP)
        return resolve_map(option, value, place, err);
    if (option->preset && !is_given(json_member(value, "type")))
        return resolve_adjusted(option, value, place, err);
    return resolve_variant(option, value, place, err);
}

static int resolve_json(const struct option *option, const char *json, const struct place *place,
                        struct pt_error *err)
{
    cJSON *value = json_parse(json, strlen(json), place->path, err);
    int result = value ? resolve(option, value, place, err) : -1;

    cJSON_Delete(value);
    return result;
}

static int resolve_absent(const struct option *option, const struct place *place,
                          struct pt_error *err)
{
    if (option->preset)
        return resolve_json(option, option->preset, place, err);
    if (option->required)
        return refuse(option, NULL, place, err);
    if (option->type == OPTION_OBJECT)
        return resolve_json(option, "{}", place, err);
    return 0;
}

static int resolve(const struct option *option, const cJSON *value, const struct place *place,
                   struct pt_error *err)
{
    if (!is_given(value))
        return resolve_absent(option, place, err);
    if (takes_text(option))
        return resolve_text(option, value, place, err);
    if (cJSON_IsRaw(value))
        return resolve_json(option, value->valuestring, place, err);

    switch (option->type) {
    case OPTION_BOOLEAN:
        if (!cJSON_IsBool(value))
            return refuse(option, value, place, err);
        return place_copy(place, value, err);
    case OPTION_INTEGER:
    case OPTION_REAL:
        return resolve_number(option, value, place, err);
    case OPTION_RANGE:
        return resolve_range(option, value, place, err);
    case OPTION_LIST:
        return resolve_list(option, value, place, err);
    default:
        return resolve_object(option, value, place, err);
    }
}

cJSON *options_resolve(const struct option *option, const cJSON *value, const char *path,
                       struct pt_error *err)
{
    struct place root = {.parent = cJSON_CreateObject(), .name = "resolved"};
    cJSON *resolved = NULL;

    snprintf(root.path, sizeof root.path, "%s", path);

    if (resolve(option, value, &root, err) == 0 && json_check_memory(err) == 0) {
        resolved = cJSON_DetachItemFromObjectCaseSensitive(root.parent, root.name);
        if (!resolved)
            refuse(option, NULL, &root, err);
    }

    cJSON_Delete(root.parent);
    return resolved;
}
