/* Boxes on a grid. A stage keeps the cells to its right free up to its furthest reader, and its
 * arrows run there, so none passes behind a box. */

#include "base/number.h"
#include "orchestrator/report/drawings.h"
#include "orchestrator/report/html.h"

#define MOST_COLUMNS 7
#define MOST_ROWS 8
#define MOST_BOXES (MOST_COLUMNS * MOST_ROWS)

/* In pixels. */
#define BOX_WIDTH 168
#define BOX_HEIGHT 50
#define COLUMN_GAP 32
#define ROW_GAP 12
#define ARROW 6

#define NAME_CHARACTERS 16

struct box {
    int column;
    int row;
    int reach; /* the last column that it keeps */
};

struct grid {
    struct box boxes[MOST_BOXES];
    bool is_taken[MOST_ROWS][MOST_COLUMNS];
    int columns;
    int rows;
};

/* Each stage goes as far left as it can, and then as near to its readers as it can. */
static void choose_columns(struct grid *grid, const struct edges *edges)
{
    struct box *boxes = grid->boxes;
    const struct edge *end = edges->list + edges->count;

    for (const struct edge *edge = edges->list; edge < end; edge++)
        boxes[edge->to].column = (int)larger(boxes[edge->to].column, boxes[edge->from].column + 1);

    for (int i = edges->stages - 1; i >= 0; i--) {
        int nearest = INT_MAX;

        boxes[i].reach = boxes[i].column;
        for (const struct edge *edge = edges->list; edge < end; edge++) {
            if (edge->from == i) {
                nearest = (int)smaller(nearest, boxes[edge->to].column);
                boxes[i].reach = (int)larger(boxes[i].reach, boxes[edge->to].column - 1);
            }
        }

        if (nearest != INT_MAX)
            boxes[i].column = nearest - 1;
        grid->columns = (int)larger(grid->columns, boxes[i].column + 1);
    }
}

static bool take_row(struct grid *grid, struct box *box, int row)
{
    for (int column = box->column; column <= box->reach; column++)
        if (grid->is_taken[row][column])
            return false;

    for (int column = box->column; column <= box->reach; column++)
        grid->is_taken[row][column] = true;
    box->row = row;
    grid->rows = (int)larger(grid->rows, row + 1);
    return true;
}

/* Level with the highest stage that it reads, or else the next free row. */
static bool choose_row(struct grid *grid, const struct edges *edges, int stage)
{
    int wanted = MOST_ROWS;

    for (int i = 0; i < edges->count; i++)
        if (edges->list[i].to == stage)
            wanted = (int)smaller(wanted, grid->boxes[edges->list[i].from].row);

    for (int i = 0; i < MOST_ROWS; i++)
        if (take_row(grid, &grid->boxes[stage], (wanted + i) % MOST_ROWS))
            return true;
    return false;
}

static bool lay_out(struct grid *grid, const struct edges *edges)
{
    if (edges->stages > MOST_BOXES)
        return false;

    choose_columns(grid, edges);
    if (grid->columns > MOST_COLUMNS)
        return false;

    for (int i = 0; i < edges->stages; i++)
        if (!choose_row(grid, edges, i))
            return false;
    return true;
}

static int left_of(int column)
{
    return column * (BOX_WIDTH + COLUMN_GAP);
}

static int top_of(int row)
{
    return row * (BOX_HEIGHT + ROW_GAP);
}

static void print_arrow(struct buffer *out, const struct box *from, const struct box *to)
{
    int start_y = top_of(from->row) + BOX_HEIGHT / 2;
    int end_y = top_of(to->row) + BOX_HEIGHT / 2;
    int bend_x = left_of(to->column) - COLUMN_GAP;
    int end_x = left_of(to->column) - ARROW;
    int middle_x = (bend_x + end_x) / 2;

    html_print(out, "<path class='edge' d='M%d,%dH%dC%d,%d %d,%d %d,%d'/>",
               left_of(from->column) + BOX_WIDTH, start_y, bend_x, middle_x, start_y, middle_x,
               end_y, end_x, end_y);
    html_print(out, "<path class='arrow' d='M%d,%dl%d,4l-%d,4z'/>\n", end_x, end_y - 4, ARROW,
               ARROW);
}

static void print_box(struct buffer *out, const struct run_view *view,
                      const struct stage_state *stage, const struct box *box)
{
    html_print(out, "<g class='box %s' transform='translate(%d,%d)'><title>", stage_look(stage),
               left_of(box->column), top_of(box->row));
    stage_print_story(out, view, stage);
    html_print(out, "</title><rect width='%d' height='%d' rx='9'/>", BOX_WIDTH, BOX_HEIGHT);
    html_print(out, "<circle cx='16' cy='17' r='4'/><text class='name' x='28' y='21'>%.*s</text>",
               NAME_CHARACTERS, stage->name);

    html_print(out, "<text x='12' y='39'>");
    stage_print_brief(out, view, stage);
    html_print(out, "</text></g>\n");
}

bool diagram_print(struct buffer *out, const struct run_view *view, const struct edges *edges)
{
    struct grid grid = {0};

    if (!lay_out(&grid, edges))
        return false;

    /* A pixel to spare on each side, for the outlines. */
    int width = left_of(grid.columns) - COLUMN_GAP + 2;
    int height = top_of(grid.rows) - ROW_GAP + 2;

    html_print(out,
               "<div class='scroll'><svg class='diagram' viewBox='-1 -1 %d %d' "
               "style='max-width:%dpx;min-width:%dpx'>\n",
               width, height, width, width * 4 / 5);
    for (const struct edge *edge = edges->list; edge < edges->list + edges->count; edge++)
        print_arrow(out, &grid.boxes[edge->from], &grid.boxes[edge->to]);
    for (int i = 0; i < edges->stages; i++)
        print_box(out, view, &view->state.stages[i], &grid.boxes[i]);
    html_print(out, "</svg></div>\n");
    return true;
}
