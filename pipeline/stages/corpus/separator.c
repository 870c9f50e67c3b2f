#include "pipeline/stages/corpus/separator.h"

#include <inttypes.h>
#include <string.h>

static const char *const candidates[SEPARATOR_CANDIDATES] = {",", ";", "|"};

void separator_clues_add(struct separator_clues *clues, const struct cell *cell)
{
    bool is_list = cell_is_list(cell);

    /* A list such as [a;b] has a separator, but one with commas or quotes needs none. */
    if (cell->kind != CELL_TEXT || (is_list && strpbrk(cell->text, ",'\"") != NULL))
        return;

    for (int i = 0; i < SEPARATOR_CANDIDATES; i++)
        if (clues->candidates[i] == 0 && strchr(cell->text, *candidates[i]) != NULL)
            clues->candidates[i] = cell->line;
    if (!is_list && clues->blank == 0 && strpbrk(cell->text, " \t\n") != NULL)
        clues->blank = cell->line;
}

int separator_choose(const struct separator_clues *clues, const char *path,
                     struct reporter *reporter, const char **separator, struct pt_error *err)
{
    int chosen = -1;

    for (int i = 0; i < SEPARATOR_CANDIDATES; i++) {
        if (clues->candidates[i] == 0)
            continue;
        if (chosen >= 0)
            return pt_reject(
                err,
                "%s: the labels have '%s' on line %" PRId64 " and '%s' on line %" PRId64
                "; set data_options.label_separator to the one that parts them, or to \"\" "
                "if each row has one label",
                path, candidates[chosen], clues->candidates[chosen], candidates[i],
                clues->candidates[i]);
        chosen = i;
    }

    *separator = chosen >= 0 ? candidates[chosen] : NULL;
    if (chosen >= 0)
        reporter_tell(reporter,
                      "labels are parted at '%s', first on line %" PRId64
                      "; data_options.label_separator overrules that",
                      candidates[chosen], clues->candidates[chosen]);
    else if (clues->blank != 0)
        reporter_warn(reporter,
                      "%s:%" PRId64 ": several words are taken as one label; set "
                      "data_options.label_separator to \" \" to part them, or to \"\" to confirm",
                      path, clues->blank);
    return 0;
}
