#include "ckpt/layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

struct search {
    int64_t limit;
    struct buffer *steps;
};

int64_t layout_step_of(const char *name)
{
    int64_t step;

    /* A user's "step-0100" or "step-100.copy" is not ours. */
    if (text_starts_with(name, "step-") && !text_starts_with(name, "step-0") &&
        text_to_integer(name + strlen("step-"), 1, INT64_MAX, &step))
        return step;
    return 0;
}

bool layout_is_saved_name(const char *name)
{
    if (!text_starts_with(name, "rank-"))
        return strcmp(name, LAYOUT_MANIFEST_NAME) == 0;

    const char *rank = name + strlen("rank-");
    const char *rest = rank + strspn(rank, "0123456789");

    return rest > rank &&
           (strcmp(rest, ".safetensors") == 0 || strcmp(rest, "-frozen.safetensors") == 0);
}

static int consider(void *context, const char *name, struct pt_error *err)
{
    struct search *search = context;
    int64_t step = layout_step_of(name);

    if (step > 0 && step <= search->limit)
        buffer_append(search->steps, &step, sizeof step);
    return buffer_check(search->steps, err);
}

static int newer_first(const void *first, const void *second)
{
    int64_t a = *(const int64_t *)first;
    int64_t b = *(const int64_t *)second;

    return (a < b) - (a > b);
}

int layout_list_steps(const char *root, int64_t limit, struct buffer *steps, struct pt_error *err)
{
    struct search search = {.limit = limit, .steps = steps};

    if (path_exists(root) && folder_visit(root, consider, &search, err) < 0)
        return -1;

    if (steps->size > 0)
        qsort(steps->data, steps->size / sizeof(int64_t), sizeof(int64_t), newer_first);
    return 0;
}

int64_t layout_newest_step(const char *root, int64_t limit, struct pt_error *err)
{
    struct buffer steps = {0};
    int64_t newest = layout_list_steps(root, limit, &steps, err);

    if (newest == 0 && steps.size > 0)
        newest = *(const int64_t *)steps.data;

    buffer_free(&steps);
    return newest;
}
