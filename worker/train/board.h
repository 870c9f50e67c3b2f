/* worker/train/board.h - the journals' numbers and the pictures again, for TensorBoard. Rank 0's.
 *
 * One event file holds the whole run, and each step once. Going back to a checkpoint copies what
 * stays into a file with a later name, and empties the old one. Nothing less serves all readers:
 *
 * - A TensorBoard that is watching keeps its offset in each file that it knows, so it would miss
 *   what is written after a cut. A new name makes it read again, and replace what it had.
 * - Scripts and exporters take every record that they find, so undone steps must leave the disk.
 * - TensorBoard's Python loader never gets past a file that has vanished, so old names stay.
 *
 * A checkpoint does not wait for the file. What a crash takes from it, the journals put back. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/output.h"
#include "image/image.h"

enum board_series {
    BOARD_STEPS,
    BOARD_VALIDATIONS,
    BOARD_PICTURES,
    BOARD_SERIES_COUNT,
};

struct board {
    struct output *file;
    int64_t last_steps[BOARD_SERIES_COUNT]; /* 0 for a series that has nothing yet */

    struct buffer summary;
    struct buffer pending; /* whole records */
    double flushed_s;
};

/* Training goes on after this step. Its own line stays, but its validation and picture go, since
 * they are made again. board starts zeroed, and may be open. */
int board_rewind(struct board *board, const char *folder, int64_t step, struct pt_error *err);

/* line is a journal's: a flat JSON object without blanks or escapes, which starts with "step".
 * Lines are gathered for a second, and a series passes over the steps that it already has. */
int board_add_line(struct board *board, enum board_series series, const char *line,
                   struct pt_error *err);
/* It is on the disk on return, since no journal has it. */
int board_add_picture(struct board *board, int64_t step, const struct image *picture,
                      const struct buffer *png, struct pt_error *err);

/* Fails in a rank that has been replaced. */
int board_flush(struct board *board, struct pt_error *err);
/* Flushes, syncs and closes the file. board_close must still follow. */
int board_finish(struct board *board, struct pt_error *err);
/* Flushes if it can. Accepts a zeroed one. */
void board_close(struct board *board);
