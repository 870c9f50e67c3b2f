/* A template is copied as text, so that it keeps its layout. Its data stays where it is shipped,
 * and the copy points there. Scripts beside it are copied too, since they are meant for editing. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/output.h"
#include "base/shipped.h"
#include "base/text.h"
#include "orchestrator/cli/command.h"
#include "orchestrator/cli/templates.h"
#include "pipeline/schema.h"
#include "pipeline/stage.h"
#include "pipeline/variables.h"

#define NAME_COLUMNS 22
#define DATA_PREFIX "data/"

struct copy {
    char folder[PATH_MAX]; /* the template's */
    struct buffer recipe;
    struct buffer names;  /* of the files to write, the recipe first; each with its NUL */
    struct buffer advice; /* on what is left to do */
};

struct choice {
    const char *wanted;
    char path[PATH_MAX];
    bool is_exact;
    struct buffer names; /* of all templates; each with its NUL */
};

static const char *next_name(const struct buffer *names, const char *name)
{
    const char *next = name == NULL ? names->data : name + strlen(name) + 1;

    return names->size > 0 && next < names->data + names->size ? next : NULL;
}

static void list_template(void *out, const struct template_file *file)
{
    buffer_print(out, "%-*s ", NAME_COLUMNS, file->name);
    command_print_wrapped(out, file->description, NAME_COLUMNS + 1);
}

static int list_templates(struct pt_error *err)
{
    struct buffer out = {0};

    if (templates_visit(list_template, &out, err) < 0) {
        buffer_free(&out);
        return -1;
    }
    return command_output(&out, err);
}

/* "ddp" also finds "command/ddp". */
static void consider(void *context, const struct template_file *file)
{
    struct choice *choice = context;
    bool is_exact = strcmp(file->name, choice->wanted) == 0;

    if (is_exact || (!choice->is_exact && strcmp(path_name(file->name), choice->wanted) == 0))
        snprintf(choice->path, sizeof choice->path, "%s", file->path);

    choice->is_exact |= is_exact;
    buffer_append(&choice->names, file->name, strlen(file->name) + 1);
}

static int refuse_template(const struct choice *choice, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = choice->wanted};

    for (const char *name = NULL; (name = next_name(&choice->names, name)) != NULL;)
        suggestion_offer(&suggestion, name);
    return pt_reject(err, "there is no template '%.100s'; %s", choice->wanted,
                     suggestion_text(&suggestion));
}

static int find_template(char path[PATH_MAX], const char *name, struct pt_error *err)
{
    struct choice choice = {.wanted = name};
    int result = templates_visit(consider, &choice, err);

    if (result == 0 && choice.path[0] == '\0')
        result = refuse_template(&choice, err);

    memcpy(path, choice.path, PATH_MAX);
    buffer_free(&choice.names);
    return result;
}

static int print_schema_member(struct buffer *out, struct pt_error *err)
{
    char path[PATH_MAX];

    if (shipped_find(path, SCHEMA_FILE, err) < 0)
        return -1;

    buffer_print(out, "\n  \"$schema\": \"file://");
    for (const char *cursor = path; *cursor != '\0'; cursor++) {
        unsigned char byte = (unsigned char)*cursor;

        buffer_print(out, isalnum(byte) || strchr("/-._~", byte) != NULL ? "%c" : "%%%02X", byte);
    }
    buffer_print(out, "\",");
    return 0;
}

/* As a string that a recipe reads back as this very path. */
static int print_path(struct buffer *out, const char *path, struct pt_error *err)
{
    if (stage_check_path(path, err) < 0)
        return -1;

    cJSON *string = cJSON_CreateString(path);
    int result = json_check_memory(err) < 0 ? -1 : variables_escape(string, err);

    if (result == 0)
        json_print(out, string, JSON_ONE_LINE);

    cJSON_Delete(string);
    return result;
}

static void add_name(struct copy *copy, const char *added)
{
    for (const char *name = NULL; (name = next_name(&copy->names, name)) != NULL;)
        if (strcmp(name, added) == 0)
            return;
    buffer_append(&copy->names, added, strlen(added) + 1);
}

/* text is what stands between the quotes. */
static int copy_string(struct copy *copy, const char *text, int length, struct pt_error *err)
{
    char path[PATH_MAX];

    if (path_format(path, err, "%s/%.*s", copy->folder, length, text) < 0)
        return -1;

    const char *name = path + strlen(copy->folder) + 1;

    if (text_starts_with(name, DATA_PREFIX) && path_exists(path))
        return print_path(&copy->recipe, path, err);

    if (text_starts_with(name, DATA_PREFIX))
        buffer_print(&copy->advice, "Its data is not shipped: put it in ./%s, or --set data=DIR.\n",
                     name);
    else if (strchr(name, '/') == NULL && path_exists(path) && !path_is_folder(path))
        add_name(copy, name);

    buffer_print(&copy->recipe, "\"%.*s\"", length, text);
    return 0;
}

/* text follows a string's opening quote. */
static size_t string_length(const char *text)
{
    size_t length = 0;

    while (text[length] != '"' && text[length] != '\0')
        length += text[length] == '\\' && text[length + 1] != '\0' ? 2 : 1;
    return length;
}

static int copy_text(struct copy *copy, const char *text, struct pt_error *err)
{
    const char *first_brace = strchr(text, '{');
    bool has_schema = strstr(text, "\"$schema\"") != NULL;

    for (const char *cursor = text; *cursor != '\0'; cursor++) {
        if (*cursor == '"') {
            size_t length = string_length(cursor + 1);

            if (copy_string(copy, cursor + 1, (int)length, err) < 0)
                return -1;
            cursor += length + (cursor[length + 1] == '"');
            continue;
        }

        buffer_append(&copy->recipe, cursor, 1);
        if (cursor == first_brace && !has_schema && print_schema_member(&copy->recipe, err) < 0)
            return -1;
    }
    return buffer_check(&copy->recipe, err) < 0 ? -1 : buffer_check(&copy->names, err);
}

static int prepare(struct copy *copy, const char *path, struct pt_error *err)
{
    struct buffer text = {0};
    int result = file_read(path, JSON_LARGEST_FILE_BYTES, &text, err);

    path_parent(copy->folder, path);
    add_name(copy, path_name(path));

    if (result == 0)
        result = copy_text(copy, buffer_text(&text), err);

    buffer_free(&text);
    return result;
}

/* Creates the file empty, which fails if anything has its name. */
static int claim(const char *name, struct pt_error *err)
{
    int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (descriptor < 0 && errno == EEXIST)
        return pt_reject(err, "./%s is there already; move it away, or use another folder", name);
    if (descriptor < 0)
        return pt_fail_errno(err, "cannot create ./%s", name);

    close(descriptor);
    return 0;
}

static int fill(const struct copy *copy, const char *name, struct pt_error *err)
{
    char source[PATH_MAX];

    if (name == copy->names.data)
        return output_save(name, copy->recipe.data, copy->recipe.size, err);
    if (path_format(source, err, "%s/%s", copy->folder, name) < 0)
        return -1;
    return output_copy(source, name, err);
}

/* Writes this file and those after it, or leaves none of them. */
static int write_from(const struct copy *copy, const char *name, struct pt_error *err)
{
    if (name == NULL)
        return 0;
    if (claim(name, err) < 0)
        return -1;
    if (fill(copy, name, err) == 0 && write_from(copy, next_name(&copy->names, name), err) == 0)
        return 0;

    unlink(name);
    return -1;
}

static int announce(struct copy *copy, struct pt_error *err)
{
    struct buffer out = {0};

    for (const char *name = NULL; (name = next_name(&copy->names, name)) != NULL;)
        buffer_print(&out, "wrote %s\n", name);

    int result = command_output(&out, err);

    buffer_print(&copy->advice, "Run it with 'ptflow submit %s'.\n", buffer_text(&copy->names));
    command_tell(&copy->advice);
    return result;
}

static int run_init(const struct arguments *arguments, const struct product *product,
                    struct pt_error *err)
{
    struct copy copy = {0};
    char path[PATH_MAX];
    int result = -1;

    (void)product;
    if (arguments->operands[0] == NULL)
        return list_templates(err);

    if (find_template(path, arguments->operands[0], err) == 0 && prepare(&copy, path, err) == 0 &&
        write_from(&copy, copy.names.data, err) == 0)
        result = announce(&copy, err);

    buffer_free(&copy.recipe);
    buffer_free(&copy.names);
    buffer_free(&copy.advice);
    return result;
}

const struct command init_command = {
    .name = "init",
    .operands = {"[TEMPLATE]"},
    .summary = "Copy a shipped recipe to start from, or list them.",
    .details = "It writes ./TEMPLATE.json and any script that this runs, and overwrites nothing.\n"
               "The copy names the shipped data, and the schema that gives editors completion.",
    .run = run_init,
};
