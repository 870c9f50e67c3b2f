#include "orchestrator/live_line.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "orchestrator/describe.h"

#define WIDEST_BAR 24
#define NARROWEST_BAR 6
/* What the figures after a bar usually take. Fixed, so that the bar does not twitch with them. */
#define FIGURE_COLUMNS 58

#define PLAIN "\033[0m"
#define DIM "\033[2m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"

static const char *const phase_colours[] = {
    [PHASE_LEFT_OUT] = DIM,    [PHASE_BLOCKED] = DIM,    [PHASE_LOCKING] = DIM,
    [PHASE_WAITING] = YELLOW,  [PHASE_READY] = DIM,      [PHASE_RUNNING] = PLAIN,
    [PHASE_COUNTING] = YELLOW, [PHASE_RESTING] = YELLOW, [PHASE_FINISHING] = PLAIN,
    [PHASE_DONE] = GREEN,      [PHASE_STOPPED] = YELLOW, [PHASE_FAILED] = RED,
};

/* A line that takes no more once it is full. */
struct line {
    struct buffer *out;
    bool colour;
    int room;
};

static void line_append(struct line *line, const char *colour, const char *text)
{
    size_t left = strlen(text);

    if (line->colour)
        buffer_print(line->out, "%s", colour);

    for (uint32_t code = 0; line->room > 0 && left > 0; line->room--) {
        size_t size = text_decode(text, left, &code);

        if (size == 0 || text_is_control(code))
            break;
        buffer_append(line->out, text, size);
        text += size;
        left -= size;
    }

    if (line->colour)
        buffer_print(line->out, PLAIN);
}

static void draw_bar(struct line *line, const struct progress *progress, bool unicode)
{
    int columns = (int)smaller(line->room - FIGURE_COLUMNS, WIDEST_BAR);
    double share = fmin((double)progress->done / (double)progress->total, 1);
    struct buffer full = {0};
    struct buffer empty = {0};

    if (columns < NARROWEST_BAR)
        return;

    for (int i = 0; i < columns; i++) {
        if (i + 1 <= share * columns)
            buffer_print(&full, "%s", unicode ? "━" : "#");
        else
            buffer_print(&empty, "%s", unicode ? "─" : "-");
    }
    buffer_print(&empty, " ");

    line_append(line, CYAN, buffer_text(&full));
    line_append(line, DIM, buffer_text(&empty));
    buffer_free(&full);
    buffer_free(&empty);
}

/* Half a number would mislead, so what does not fit goes whole. */
static void drop_clauses(struct buffer *text, size_t room)
{
    for (size_t end = text->size; end > 0 && text->size > room; end--)
        if (text->data[end - 1] == ',' || text->data[end - 1] == ';')
            buffer_truncate(text, end - 1);
}

void live_line_print(struct buffer *out, const struct stage_state *stage,
                     const struct line_style *style)
{
    enum stage_phase phase = describe_apparent_phase(stage);
    struct line line = {out, style->colour, style->columns - 1};
    struct buffer text = {0};

    buffer_print(&text, "%-*s  ", style->name_columns, stage->name);
    line_append(&line, PLAIN, buffer_text(&text));

    if (phase == PHASE_RUNNING && stage->progress.total > 0)
        draw_bar(&line, &stage->progress, style->unicode);

    buffer_truncate(&text, 0);
    describe_stage(&text, stage);
    drop_clauses(&text, (size_t)larger(line.room, 0));
    line_append(&line, phase_colours[phase], buffer_text(&text));
    buffer_free(&text);
}
