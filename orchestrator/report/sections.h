/* orchestrator/report/sections.h - the parts of the page, each in a file of its name.
 *
 * One that has nothing to show prints nothing. None fails: a file that cannot be read becomes a
 * note, and lack of memory marks the buffer. */
#pragma once

#include "orchestrator/report/view.h"

void overview_print(struct buffer *out, const struct views *views);
void failures_print(struct buffer *out, const struct views *views);
void differences_print(struct buffer *out, const struct views *views);
void stages_print(struct buffer *out, const struct views *views);
void training_print(struct buffer *out, const struct views *views);
void incidents_print(struct buffer *out, const struct views *views);
void results_print(struct buffer *out, const struct views *views);
void pictures_print(struct buffer *out, const struct views *views);
void predictions_print(struct buffer *out, const struct views *views);
void recipes_print(struct buffer *out, const struct views *views);
