/* worker/models/positions.h - the tables that tell a token where it is.
 *
 * The patches go row by row, after the class token if there is one. */
#pragma once

#include "worker/models/parameters.h"

enum position_kind {
    POSITIONS_SINE_2D,
    POSITIONS_SINE_1D,
    POSITIONS_LEARNED,
};

/* By enum position_kind; ends with NULL. */
extern const char *const position_kind_names[];

struct positions {
    enum position_kind kind;
    int64_t grid_rows;
    int64_t grid_columns;
    int64_t width; /* for POSITIONS_SINE_2D, a multiple of 4 */
    bool has_class_row;
    struct tensor *table;
};

/* Sets the table from the other members. positions must not move. */
void positions_declare(struct positions *positions, struct scope scope, const char *name);
