/* The part of table.h that reads a cell as one value. */
#include "pipeline/stages/table/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "pipeline/stages/text/digits.h"

int cell_wrap(const struct cell *cell, struct pt_error *err)
{
    return pt_wrap(err, "%s:%" PRId64 ": column '%s'", cell->path, cell->line, cell->column);
}

#define reject_cell(cell, err, ...) (pt_reject(err, __VA_ARGS__), cell_wrap(cell, err), pt_failed())

const char *cell_text(const struct cell *cell, struct pt_error *err)
{
    if (cell->kind == CELL_ARRAY)
        reject_cell(cell, err, "holds a JSON array, where one value is needed; join its items");
    else if (cell->kind == CELL_OBJECT)
        reject_cell(cell, err,
                    "holds a JSON object, where one value is needed; write a flat object for each "
                    "row, in pandas with to_json(..., orient='records', lines=True)");
    else
        return cell->text;
    return NULL;
}

static bool parse_number(const struct cell *cell, double *value)
{
    char *end;

    if (strspn(cell->text, "0123456789+-.eE") != cell->size)
        return false;

    *value = strtod(cell->text, &end);
    return *end == '\0' && isfinite(*value);
}

int cell_number(const struct cell *cell, double *value, struct pt_error *err)
{
    if (cell->size == 0)
        return reject_cell(cell, err, "has no value; fill in a number, or remove the row");
    if (!parse_number(cell, value))
        return reject_cell(cell, err,
                           "'%.60s' is not a plain number; write it like 1234.5, without units or "
                           "marks between thousands",
                           cell->text);
    return 0;
}

int cell_integer(const struct cell *cell, int64_t min, int64_t max, int64_t *value,
                 struct pt_error *err)
{
    double number;

    if (text_to_integer(cell->text, min, max, value))
        return 0;
    if (cell_number(cell, &number, err) < 0)
        return -1;
    if (cell->kind == CELL_TEXT && digits_may_group_thousands(cell->text, cell->size))
        return reject_cell(cell, err, "'%s' may have a mark between thousands; write only digits",
                           cell->text);

    bool is_whole = fabs(number) < DIGITS_EXACT_LIMIT && number == floor(number);

    if (!is_whole || (int64_t)number < min || (int64_t)number > max)
        return reject_cell(cell, err, "'%s' has to be a whole number from %" PRId64 " to %" PRId64,
                           cell->text, min, max);

    *value = (int64_t)number;
    return 0;
}
