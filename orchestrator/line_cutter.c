#include "orchestrator/line_cutter.h"

#include <string.h>

char *line_cutter_room(struct line_cutter *cutter, size_t *capacity)
{
    *capacity = LINE_CUTTER_BYTES - cutter->size;
    return cutter->held + cutter->size;
}

void line_cutter_take(struct line_cutter *cutter, size_t size, line_visitor *visit, void *context)
{
    char *line = cutter->held;
    size_t left = cutter->size + size;

    for (char *end = memchr(line, '\n', left); end != NULL; end = memchr(line, '\n', left)) {
        *end = '\0';
        visit(context, line, (size_t)(end - line));
        left -= (size_t)(end + 1 - line);
        line = end + 1;
    }
    if (left == LINE_CUTTER_BYTES) {
        line[left] = '\0';
        visit(context, line, left);
        left = 0;
    }

    memmove(cutter->held, line, left);
    cutter->size = left;
}
