/* Kernels that take a row at a time: dropout, gather, scatter and taking. */
#include <string.h>

#include "worker/engine/cpu/kernels/set.h"

struct dropout_arguments {
    const struct row_map *map;
    const struct dropout *dropout;
};

static void dropout_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct dropout_arguments *given = arguments;
    struct span rows = span_block(given->map->rows, TASK_ROWS, index);
    int64_t columns = given->map->columns;

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        drop_row(floats_at(given->map->out, row * columns),
                 floats_at(given->map->in, row * columns), dropout_of_row(*given->dropout, row),
                 columns);
}

static void drop(struct device *device, const struct row_map *map, const struct dropout *dropout)
{
    struct dropout_arguments arguments = {map, dropout};

    cpu_run(device, row_tasks(map->rows), dropout_task, &arguments, 0);
}

static void gather_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct gather *gather = arguments;
    struct span rows = span_block(gather->rows, TASK_ROWS, index);
    int64_t columns = gather->columns;

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        int64_t id = gather->ids != NULL ? gather->ids[row] : 0;
        float *out = floats_at(gather->out, row * columns);

        memcpy(out, gather->table + id * columns, float_bytes(columns));
        if (gather->base != NULL)
            add_to(out, floats_at(gather->base, row * columns), columns);
    }
}

static void gather_rows(struct device *device, const struct gather *gather)
{
    cpu_run(device, row_tasks(gather->rows), gather_task, gather, 0);
}

/* The first place from `place` on, in sorted order, where a new id starts. */
static int64_t next_id_start(const struct scatter *scatter, int64_t place)
{
    while (place > 0 && place < scatter->rows &&
           scatter->ids[scatter->order[place]] == scatter->ids[scatter->order[place - 1]])
        place++;
    return place;
}

/* A task takes the ids that start in its block, to their ends, so no two share a table row. */
static void scatter_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct scatter *scatter = arguments;
    struct span block = span_block(scatter->rows, TASK_ROWS, index);
    int64_t end = next_id_start(scatter, block.first + block.count);
    int64_t columns = scatter->columns;

    (void)thread;
    for (int64_t place = next_id_start(scatter, block.first); place < end; place++) {
        int64_t row = scatter->order[place];

        add_to(scatter->table + scatter->ids[row] * columns, floats_at(scatter->in, row * columns),
               columns);
    }
}

static void scatter_rows(struct device *device, const struct scatter *scatter)
{
    cpu_run(device, row_tasks(scatter->rows), scatter_task, scatter, 0);
}

static void take_task(const void *arguments, int64_t index, struct cpu_thread *thread)
{
    const struct row_choice *choice = arguments;
    struct span rows = span_block(choice->rows, TASK_ROWS, index);
    int64_t columns = choice->columns;

    (void)thread;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        int64_t id = choice->ids[row];
        const float *in = id >= 0 ? floats_at(choice->in, id * columns) : choice->filler;
        float *out = floats_at(choice->out, row * columns);

        if (in != NULL)
            memcpy(out, in, float_bytes(columns));
        else
            memset(out, 0, float_bytes(columns));
    }
}

static void take_rows(struct device *device, const struct row_choice *choice)
{
    cpu_run(device, row_tasks(choice->rows), take_task, choice, 0);
}

void IN_SET(install_rows)(struct kernels *table)
{
    table->dropout = drop;
    table->gather = gather_rows;
    table->scatter = scatter_rows;
    table->take_rows = take_rows;
}
