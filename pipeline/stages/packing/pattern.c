#include "pipeline/stages/packing/pattern.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"

#define DIGITS "0123456789"
#define MOST_DIGITS 12

struct matching {
    const char *folder;
    path_visitor *visit;
    void *context;
};

/* The first pair of braces in a pattern. */
struct braces {
    const char *pattern;
    const char *open;
    const char *close;
};

static int expand(const struct matching *matching, const char *pattern, struct pt_error *err);

static int visit_found(const struct matching *matching, const char *pattern, const char *escaped,
                       struct pt_error *err)
{
    glob_t found = {0};
    int status = glob(escaped, 0, NULL, &found);
    int result = 0;

    if (status == GLOB_NOMATCH)
        result = pt_reject(err,
                           "%s/%s does not exist; correct the path or the pattern, which in a "
                           "recipe is relative to the recipe, and in --set to the current folder",
                           matching->folder, pattern);
    else if (status != 0)
        result = pt_fail(err, "%s/%s: cannot list the files", matching->folder, pattern);

    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        result = matching->visit(matching->context, found.gl_pathv[i], err);

    globfree(&found);
    return result;
}

static int match(const struct matching *matching, const char *pattern, struct pt_error *err)
{
    struct buffer escaped = {0};

    for (const char *letter = matching->folder; *letter != '\0'; letter++)
        buffer_print(&escaped, "%s%c", strchr("*?[\\", *letter) != NULL ? "\\" : "", *letter);
    buffer_print(&escaped, "/%s", pattern);

    int result = buffer_check(&escaped, err);

    if (result == 0)
        result = visit_found(matching, pattern, escaped.data, err);

    buffer_free(&escaped);
    return result;
}

static int expand_with(const struct matching *matching, const struct braces *braces,
                       const char *word, size_t size, struct pt_error *err)
{
    char pattern[PATH_MAX];

    if (path_format(pattern, err, "%.*s%.*s%s", (int)(braces->open - braces->pattern),
                    braces->pattern, (int)size, word, braces->close + 1) < 0)
        return -1;
    return expand(matching, pattern, err);
}

static int expand_list(const struct matching *matching, const struct braces *braces,
                       struct pt_error *err)
{
    for (const char *word = braces->open + 1; word <= braces->close;) {
        size_t size = strcspn(word, ",}");

        if (expand_with(matching, braces, word, size, err) < 0)
            return -1;
        word += size + 1;
    }
    return 0;
}

static int expand_range(const struct matching *matching, const struct braces *braces,
                        const char *last_text, struct pt_error *err)
{
    const char *first_text = braces->open + 1;
    long long first = strtoll(first_text, NULL, 10);
    long long last = strtoll(last_text, NULL, 10);
    int first_digits = (int)strspn(first_text, DIGITS);
    int columns = first_text[0] == '0' && first_digits > 1 ? first_digits : 1;

    for (long long number = smaller(first, last); number <= larger(first, last); number++) {
        char word[PATH_MAX];

        if (path_format(word, err, "%0*lld", columns, number) < 0 ||
            expand_with(matching, braces, word, strlen(word), err) < 0)
            return -1;
    }
    return 0;
}

/* What follows a number at the start of text, or NULL. */
static const char *pass_number(const char *text)
{
    size_t digits = strspn(text, DIGITS);

    return digits > 0 && digits <= MOST_DIGITS ? text + digits : NULL;
}

static int expand(const struct matching *matching, const char *pattern, struct pt_error *err)
{
    const char *close = strchr(pattern, '}');
    const char *open = close != NULL ? memrchr(pattern, '{', (size_t)(close - pattern)) : NULL;

    if (open == NULL)
        return match(matching, pattern, err);

    struct braces braces = {pattern, open, close};
    const char *dots = pass_number(open + 1);

    if (dots != NULL && strncmp(dots, "..", 2) == 0 && pass_number(dots + 2) == close)
        return expand_range(matching, &braces, dots + 2, err);
    return expand_list(matching, &braces, err);
}

int pattern_visit(const char *folder, const char *pattern, path_visitor *visit, void *context,
                  struct pt_error *err)
{
    return expand(&(struct matching){folder, visit, context}, pattern, err);
}
