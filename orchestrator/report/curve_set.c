#include "orchestrator/report/curve_set.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "orchestrator/line_reader.h"

/* Lines repeat their order of names, so a search starts after the last find. -1 for none. */
static int search(const struct curve_set *set, const char *name, int start)
{
    for (int i = 0; i < set->count; i++) {
        int index = (start + i) % set->count;

        if (strcmp(set->curves[index]->name, name) == 0)
            return index;
    }
    return -1;
}

const struct curve *curve_set_find(const struct curve_set *set, const char *name)
{
    int index = search(set, name, 0);

    return index >= 0 ? set->curves[index] : NULL;
}

static int add_curve(struct curve_set *set, const char *name, struct pt_error *err)
{
    struct curve *curve = memory_allocate(1, sizeof *curve, err);

    if (curve == NULL)
        return -1;

    snprintf(curve->name, sizeof curve->name, "%s", name);
    set->curves[set->count] = curve;
    return set->count++;
}

static int add_readings(struct curve_set *set, const struct readings *readings,
                        struct pt_error *err)
{
    double step = readings->step;
    int index = -1;

    if (step != floor(step) || step < 0 || step > (double)CURVE_LAST_STEP) {
        set->stepless_lines++;
        return 0;
    }

    for (int i = 0; i < readings->count; i++) {
        const struct reading *reading = &readings->list[i];

        index = search(set, reading->name, index + 1);
        if (index < 0 && set->count == CURVE_SET_CAPACITY) {
            set->is_overfull = true;
            continue;
        }
        if (index < 0 && (index = add_curve(set, reading->name, err)) < 0)
            return -1;
        curve_add(set->curves[index], (int64_t)step, reading->value);
    }
    return 0;
}

static int add_line(struct curve_set *set, const char *line, struct pt_error *err)
{
    struct readings readings;

    if (line[strspn(line, " \t\r\n")] == '\0')
        return 0;
    if (readings_parse(&readings, line))
        return add_readings(set, &readings, err);

    /* Without its newline, it may be on its way. */
    set->damaged_lines += strchr(line, '\n') != NULL;
    return 0;
}

int curve_set_read(struct curve_set *set, const char *path, struct pt_error *err)
{
    struct line_reader reader;
    int result = line_reader_open(&reader, path, err);

    while (result == 0 && (result = line_reader_next_or_rest(&reader, err)) > 0)
        result = add_line(set, reader.line, err);

    line_reader_close(&reader);
    return result;
}

void curve_set_free(struct curve_set *set)
{
    for (int i = 0; i < set->count; i++)
        free(set->curves[i]);
    *set = (struct curve_set){0};
}
