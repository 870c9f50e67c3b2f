/* A schema's keywords each bind only values of one type. So an option lists all the types that it
 * takes, and then the rules for each side by side, which gives editors precise messages. */
#include "pipeline/schema.h"

#include <math.h>
#include <string.h>

#include "pipeline/draft.h"
#include "pipeline/recipe.h"

#define WHOLE_VARIABLE "^\\$\\{[^}]+\\}$"
#define ANY_VARIABLE "\\$\\{"
#define STAGE_OR_VARIABLE "^(@|\\$\\{)"

/* Most options fit, and so take one line each. */
#define WIDEST_LINE 400

/* What may stand in place of a value. */
enum leeway {
    MAY_BE_NULL = 1,
    MAY_BE_VARIABLE = 2,
};

static cJSON *describe(const struct option *option, unsigned leeway);

static void add_string(cJSON *list, const char *text)
{
    if (list)
        cJSON_AddItemToArray(list, cJSON_CreateString(text));
}

static cJSON *add_object(cJSON *list)
{
    cJSON *object = list ? cJSON_CreateObject() : NULL;

    cJSON_AddItemToArray(list, object);
    return object;
}

static void add_member(cJSON *object, const char *name, cJSON *member)
{
    if (!cJSON_AddItemToObject(object, name, member))
        cJSON_Delete(member);
}

/* The member, which `add` makes if it is not there yet. */
static cJSON *ensure(cJSON *schema, const char *name, cJSON *(*add)(cJSON *, const char *))
{
    cJSON *member = json_member(schema, name);

    return member ? member : add(schema, name);
}

static cJSON *properties_of(cJSON *schema)
{
    return ensure(schema, "properties", cJSON_AddObjectToObject);
}

static void require(cJSON *schema, const char *name)
{
    add_string(ensure(schema, "required", cJSON_AddArrayToObject), name);
}

static cJSON *parse_preset(const struct option *option)
{
    struct pt_error out_of_memory;

    return json_parse(option->preset, strlen(option->preset), "", &out_of_memory);
}

/* An absent object stands for {}, so it has to be given if one of its members has. */
static bool has_to_be_given(const struct option *option)
{
    if (option->preset)
        return false;

    for (const struct option *row = option->fields; row && row->key; row++)
        if (option->type == OPTION_OBJECT && has_to_be_given(row))
            return true;
    return option->required;
}

static void add_rows(cJSON *schema, const struct option *table, unsigned leeway)
{
    for (const struct option *row = table; row && row->key; row++) {
        bool is_required = has_to_be_given(row) && !(leeway & MAY_BE_NULL);

        add_member(properties_of(schema), row->key,
                   describe(row, is_required ? leeway : leeway | MAY_BE_NULL));
        if (is_required)
            require(schema, row->key);
    }
}

static void add_bounds(cJSON *schema, const struct option *option)
{
    if (option->min == 0 && option->max == 0)
        return;

    cJSON_AddNumberToObject(schema, "minimum", option->min);
    if (isfinite(option->max))
        cJSON_AddNumberToObject(schema, option->below_max ? "exclusiveMaximum" : "maximum",
                                option->max);
}

static void add_range(cJSON *schema, const struct option *option)
{
    const struct option ends[] = {
        {"min", .type = OPTION_INTEGER, .required = true, .min = option->min, .max = option->max},
        {"max", .type = OPTION_INTEGER, .required = true, .min = option->min, .max = option->max},
        {0},
    };

    add_bounds(schema, option);
    add_rows(schema, ends, MAY_BE_VARIABLE);
    cJSON_AddFalseToObject(schema, "additionalProperties");
}

/* Returns the list of alternatives, which starts with any string that holds a variable. */
static cJSON *add_alternatives(cJSON *schema)
{
    cJSON *alternatives = cJSON_AddArrayToObject(schema, "anyOf");

    cJSON_AddStringToObject(add_object(alternatives), "pattern", ANY_VARIABLE);
    return alternatives;
}

static void add_choices(cJSON *schema, const char *const *choices)
{
    cJSON *list = cJSON_AddArrayToObject(add_object(add_alternatives(schema)), "enum");

    for (size_t i = 0; choices[i]; i++)
        add_string(list, choices[i]);
}

static void add_type_member(cJSON *schema, const struct option *option)
{
    const struct option row[] = {{"type", .type = OPTION_STRING, .required = !option->preset}, {0}};

    add_rows(schema, row, MAY_BE_VARIABLE);

    cJSON *alternatives = add_alternatives(json_member(properties_of(schema), "type"));

    for (size_t i = 0; option->variants[i]; i++) {
        const struct option_variant *variant = option->variants[i];
        cJSON *alternative = add_object(alternatives);

        cJSON_AddStringToObject(alternative, "const", variant->name);
        if (variant->help)
            cJSON_AddStringToObject(alternative, "description", variant->help);
    }
}

/* The members of one type. It is chosen by its name, or as the default by giving none. */
static void add_branch(cJSON *branch, const struct option *option,
                       const struct option_variant *variant, bool is_default)
{
    cJSON *condition = cJSON_AddObjectToObject(branch, "if");
    cJSON *type = cJSON_AddObjectToObject(properties_of(condition), "type");
    cJSON *members = cJSON_AddObjectToObject(branch, "then");

    if (is_default) {
        cJSON_AddNullToObject(type, "const");
    } else {
        cJSON_AddStringToObject(type, "const", variant->name);
        require(condition, "type");
    }

    /* The default supplies what its type requires. */
    add_rows(members, variant->options, MAY_BE_VARIABLE | (is_default ? MAY_BE_NULL : 0));

    /* These are described outside, but only a name that is listed here counts as known. */
    cJSON_AddTrueToObject(properties_of(members), "type");
    for (const struct option *row = option->fields; row && row->key; row++)
        cJSON_AddTrueToObject(properties_of(members), row->key);
    cJSON_AddFalseToObject(members, "additionalProperties");
}

static void add_variant(cJSON *schema, const struct option *option)
{
    const cJSON *preset = json_member(schema, "default");
    const struct option_variant *usual = options_choice(option->variants, preset).variant;

    add_type_member(schema, option);
    add_rows(schema, option->fields, MAY_BE_VARIABLE);

    cJSON *branches = cJSON_AddArrayToObject(schema, "allOf");

    for (size_t i = 0; option->variants[i]; i++)
        add_branch(add_object(branches), option, option->variants[i], false);
    if (usual)
        add_branch(add_object(branches), option, usual, true);
}

static void add_rules(cJSON *schema, const struct option *option)
{
    switch (option->type) {
    case OPTION_BOOLEAN:
        break;
    case OPTION_INTEGER:
    case OPTION_REAL:
        add_bounds(schema, option);
        break;
    case OPTION_RANGE:
        add_range(schema, option);
        break;
    case OPTION_STRING:
        if (option->choices)
            add_choices(schema, option->choices);
        break;
    case OPTION_INPUT:
        cJSON_AddNumberToObject(schema, "minLength", 1);
        if (option->stage_only)
            cJSON_AddStringToObject(schema, "pattern", STAGE_OR_VARIABLE);
        break;
    case OPTION_OBJECT:
        add_rows(schema, option->fields, MAY_BE_VARIABLE);
        cJSON_AddFalseToObject(schema, "additionalProperties");
        break;
    case OPTION_VARIANT:
        add_variant(schema, option);
        break;
    case OPTION_MAP:
        if (option->element)
            add_member(schema, "additionalProperties",
                       describe(option->element, MAY_BE_VARIABLE | MAY_BE_NULL));
        break;
    case OPTION_LIST:
        if (option->element)
            add_member(schema, "items", describe(option->element, MAY_BE_VARIABLE));
        break;
    }
}

static void add_types(cJSON *schema, const struct option *option, unsigned leeway)
{
    static const char *const names[] = {
        [OPTION_BOOLEAN] = "boolean", [OPTION_INTEGER] = "integer", [OPTION_REAL] = "number",
        [OPTION_STRING] = "string",   [OPTION_RANGE] = "integer",   [OPTION_INPUT] = "string",
        [OPTION_OBJECT] = "object",   [OPTION_VARIANT] = "object",  [OPTION_MAP] = "object",
        [OPTION_LIST] = "array",
    };
    cJSON *types = cJSON_AddArrayToObject(schema, "type");

    add_string(types, names[option->type]);
    if (option->type == OPTION_RANGE)
        add_string(types, "object");
    if (option->may_be_list)
        add_string(types, "array");

    if (option->is_word) {
        add_string(types, "number");
        add_string(types, "boolean");
    }

    if ((leeway & MAY_BE_VARIABLE) && strcmp(names[option->type], "string") != 0) {
        add_string(types, "string");
        cJSON_AddStringToObject(schema, "pattern", WHOLE_VARIABLE);
    }
    if (leeway & MAY_BE_NULL)
        add_string(types, "null");
}

/* NULL when memory runs out. */
static cJSON *describe(const struct option *option, unsigned leeway)
{
    cJSON *schema = cJSON_CreateObject();

    if (option->help)
        cJSON_AddStringToObject(schema, "description", option->help);
    if (option->preset)
        add_member(schema, "default", parse_preset(option));

    add_types(schema, option, leeway);
    add_rules(schema, option);
    return schema;
}

static void add_names(cJSON *map)
{
    cJSON_AddStringToObject(cJSON_AddObjectToObject(map, "propertyNames"), "pattern",
                            DRAFT_NAME_PATTERN);
}

static cJSON *describe_recipe(const struct option_variant *const *stage_types)
{
    struct option stage = stage_option(stage_types);
    cJSON *schema = cJSON_CreateObject();

    cJSON_AddStringToObject(schema, "$schema", "http://json-schema.org/draft-07/schema#");
    cJSON_AddStringToObject(schema, "$comment", "'ptflow help schema' writes this file.");
    cJSON_AddStringToObject(schema, "title", "ptflow recipe");
    cJSON_AddStringToObject(schema, "type", "object");
    cJSON_AddFalseToObject(schema, "additionalProperties");

    /* The top level is checked before variables are expanded. */
    add_rows(schema, recipe_options, 0);

    cJSON *stages = json_member(properties_of(schema), "stages");

    add_names(json_member(properties_of(schema), "vars"));
    add_names(stages);
    cJSON_AddNumberToObject(stages, "minProperties", 1);
    add_member(stages, "additionalProperties", describe(&stage, MAY_BE_VARIABLE | MAY_BE_NULL));
    return schema;
}

/* With a line for each keyword, the file would be too long to review. */
static void print_compactly(struct buffer *out, const cJSON *value, int indent)
{
    size_t start = out->size;
    bool is_object = cJSON_IsObject(value);
    const cJSON *member;

    json_print(out, value, JSON_ONE_LINE);
    if (out->size - start <= WIDEST_LINE || !value->child)
        return;

    buffer_truncate(out, start);
    buffer_print(out, "%c\n", is_object ? '{' : '[');

    cJSON_ArrayForEach(member, value) {
        buffer_print(out, "%*s", indent + 2, "");
        if (is_object) {
            json_print_string(out, member->string);
            buffer_print(out, ": ");
        }
        print_compactly(out, member, indent + 2);
        buffer_print(out, "%s\n", member->next ? "," : "");
    }
    buffer_print(out, "%*s%c", indent, "", is_object ? '}' : ']');
}

void schema_print(const struct option_variant *const *stage_types, struct buffer *out)
{
    struct pt_error out_of_memory;
    cJSON *schema = describe_recipe(stage_types);

    if (json_check_memory(&out_of_memory) < 0)
        out->failed = true;
    else
        print_compactly(out, schema, 0);

    buffer_print(out, "\n");
    cJSON_Delete(schema);
}
