#include "worker/models/xc/name_list.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "pipeline/stages/text/lines.h"

struct loading {
    struct name_list *names;
    int64_t lines; /* less any blank ones past the last label's */
};

static int add_name(void *context, const struct line *line, struct pt_error *err)
{
    struct loading *loading = context;
    struct name_list *names = loading->names;
    bool is_surplus = line->number > names->count;

    if (!is_surplus || line->size > 0)
        loading->lines = line->number;
    if (is_surplus)
        return 0;

    names->starts[line->number - 1] = names->text.size;
    buffer_append(&names->text, line->text, line->size + 1);
    return buffer_check(&names->text, err);
}

int name_list_load(struct name_list *names, const char *path, int64_t count, struct pt_error *err)
{
    struct loading loading = {.names = names};

    names->count = count;
    names->starts = memory_allocate((size_t)count, sizeof *names->starts, err);
    if (names->starts == NULL || lines_visit(path, add_name, &loading, err) < 0)
        return -1;

    if (loading.lines != count)
        return pt_reject(err,
                         "%s: has %" PRId64 " lines, but the model has %" PRId64
                         " labels; each needs exactly one line, with its name",
                         path, loading.lines, count);
    return 0;
}

void name_list_free(struct name_list *names)
{
    buffer_free(&names->text);
    free(names->starts);
}

void name_list_print(const struct name_list *names, int32_t label, struct buffer *out)
{
    if (names->count > 0)
        json_print_string(out, names->text.data + names->starts[label]);
    else
        buffer_print(out, "\"%" PRId32 "\"", label);
}
