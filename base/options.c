/* Reading options that are resolved already. */
#include "base/options.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

struct option_choice options_choice(const struct option_variant *const *variants,
                                    const cJSON *resolved)
{
    const char *name = cJSON_GetStringValue(json_member(resolved, "type"));
    struct option_choice choice = {0};

    for (size_t i = 0; name && variants[i]; i++) {
        if (strcmp(variants[i]->name, name) == 0) {
            choice.variant = variants[i];
            choice.options = resolved;
        }
    }
    return choice;
}

size_t options_index(const char *const *choices, const char *resolved)
{
    size_t index = 0;

    while (choices[index] && strcmp(choices[index], resolved) != 0)
        index++;

    assert(choices[index]);
    return index;
}

static double number_or_zero(const cJSON *value)
{
    return value ? value->valuedouble : 0;
}

static struct option_range range_of(const cJSON *value)
{
    bool has_ends = cJSON_IsObject(value);
    struct option_range range = {
        .min = (int64_t)number_or_zero(has_ends ? json_member(value, "min") : value),
        .max = (int64_t)number_or_zero(has_ends ? json_member(value, "max") : value),
    };

    return range;
}

static void fill_field(const struct option *option, const cJSON *value, void *field)
{
    switch (option->type) {
    case OPTION_BOOLEAN:
        *(bool *)field = cJSON_IsTrue(value);
        break;
    case OPTION_INTEGER:
        *(int64_t *)field = (int64_t)number_or_zero(value);
        break;
    case OPTION_REAL:
        *(double *)field = number_or_zero(value);
        break;
    case OPTION_STRING:
    case OPTION_INPUT:
        *(const char **)field = cJSON_GetStringValue(value);
        break;
    case OPTION_RANGE:
        *(struct option_range *)field = range_of(value);
        break;
    case OPTION_OBJECT:
        options_fill(option->fields, value, field);
        break;
    case OPTION_VARIANT:
        *(struct option_choice *)field = options_choice(option->variants, value);
        break;
    case OPTION_MAP:
    case OPTION_LIST:
        *(const cJSON **)field = value;
        break;
    }
}

void options_fill(const struct option *table, const cJSON *resolved, void *config)
{
    for (const struct option *option = table; option && option->key; option++)
        fill_field(option, json_member(resolved, option->key), (char *)config + option->offset);
}

/* What a path calls a member: its name, or in a list its index. */
struct step {
    char digits[16];
    const char *name;
};

static void name_step(struct step *step, const cJSON *container, const cJSON *member, int index)
{
    snprintf(step->digits, sizeof step->digits, "%d", index);
    step->name = cJSON_IsArray(container) ? step->digits : member->string;
}

cJSON *options_find(const cJSON *resolved, const char *path)
{
    size_t length = strcspn(path, ".");
    int index = 0;
    cJSON *member;

    cJSON_ArrayForEach(member, resolved) {
        struct step step;

        name_step(&step, resolved, member, index++);
        if (strncmp(step.name, path, length) == 0 && step.name[length] == '\0')
            return path[length] ? options_find(member, path + length + 1) : member;
    }
    return NULL;
}

void options_sort(cJSON *object)
{
    /* Each round moves the least of the unsorted members, which are at the front, to the back. */
    for (int unsorted = cJSON_GetArraySize(object); unsorted > 0; unsorted--) {
        cJSON *least = object->child;
        cJSON *member = least->next;

        for (int i = 1; i < unsorted; i++, member = member->next)
            if (strcmp(member->string, least->string) < 0)
                least = member;

        cJSON_AddItemToArray(object, cJSON_DetachItemViaPointer(object, least));
    }
}

struct walk {
    option_visitor *visit;
    void *context;
    struct buffer path;
};

static bool is_default(const struct option *option, const cJSON *value)
{
    struct pt_error unused;

    if (!option->preset)
        return false;

    /* cJSON_Compare takes numbers that are merely close for equal. */
    cJSON *preset = options_resolve(option, NULL, "", &unused);
    bool equal = cJSON_Compare(preset, value, true) && preset->valuedouble == value->valuedouble;

    cJSON_Delete(preset);
    return equal;
}

static int visit_leaf(struct walk *walk, const struct option *option, cJSON *value, bool keyed,
                      struct pt_error *err)
{
    /* An input stands for its content, which may change while its name stays the default. */
    struct option_leaf leaf = {
        .option = option,
        .path = buffer_text(&walk->path),
        .value = value,
        .keyed = keyed && (option->type == OPTION_INPUT || !is_default(option, value)),
    };

    if (buffer_check(&walk->path, err) < 0)
        return -1;
    return walk->visit(walk->context, &leaf, err);
}

static int walk_value(struct walk *walk, const struct option *option, cJSON *value, bool keyed,
                      struct pt_error *err);

static int walk_member(struct walk *walk, const struct option *option, const char *name,
                       cJSON *member, bool keyed, struct pt_error *err)
{
    size_t length = walk->path.size;

    if (!option || !member)
        return 0;

    buffer_print(&walk->path, "%s%s", length ? "." : "", name);
    int result = walk_value(walk, option, member, keyed, err);

    buffer_truncate(&walk->path, length);
    return result;
}

static int walk_table(struct walk *walk, const struct option *table, cJSON *object, bool keyed,
                      struct pt_error *err)
{
    for (const struct option *option = table; option && option->key; option++)
        if (walk_member(walk, option, option->key, json_member(object, option->key), keyed, err) <
            0)
            return -1;
    return 0;
}

static int walk_elements(struct walk *walk, const struct option *element, cJSON *container,
                         bool keyed, struct pt_error *err)
{
    int index = 0;
    cJSON *member;

    cJSON_ArrayForEach(member, container) {
        struct step step;

        name_step(&step, container, member, index++);
        if (walk_member(walk, element, step.name, member, keyed, err) < 0)
            return -1;
    }
    return 0;
}

static int walk_variant(struct walk *walk, const struct option *option, cJSON *object, bool keyed,
                        struct pt_error *err)
{
    static const struct option type_table[] = {{.key = "type", .type = OPTION_STRING}, {0}};
    const struct option_variant *variant = options_choice(option->variants, object).variant;

    if (walk_table(walk, type_table, object, keyed, err) < 0)
        return -1;
    if (variant && walk_table(walk, variant->options, object, keyed, err) < 0)
        return -1;
    return walk_table(walk, option->fields, object, keyed, err);
}

static int walk_value(struct walk *walk, const struct option *option, cJSON *value, bool keyed,
                      struct pt_error *err)
{
    keyed = keyed && !option->omit_from_cache_key;

    switch (option->type) {
    case OPTION_OBJECT:
        return walk_table(walk, option->fields, value, keyed, err);
    case OPTION_VARIANT:
        return walk_variant(walk, option, value, keyed, err);
    case OPTION_MAP:
    case OPTION_LIST:
        return walk_elements(walk, option->element, value, keyed, err);
    default:
        return visit_leaf(walk, option, value, keyed, err);
    }
}

int options_walk(const struct option *option, cJSON *resolved, option_visitor *visit, void *context,
                 struct pt_error *err)
{
    struct walk walk = {.visit = visit, .context = context};
    int result = walk_value(&walk, option, resolved, true, err);

    buffer_free(&walk.path);
    return result;
}
