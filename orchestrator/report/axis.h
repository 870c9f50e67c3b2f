/* orchestrator/report/axis.h - a chart's scale, with round numbers on it. */
#pragma once

#include <stdbool.h>

#define AXIS_MOST_TICKS 12

struct axis {
    bool is_logarithmic;
    double low; /* below high; both are logarithms if the axis is */
    double high;
    double ticks[AXIS_MOST_TICKS];
    int tick_count;
    int digits; /* significant ones, which tell the ticks apart */
};

/* Each covers least to most, which are finite and may be equal. */

/* It starts and ends on a tick. */
struct axis axis_linear(double least, double most);
/* least is positive, and most at least ten times that. */
struct axis axis_logarithmic(double least, double most);
/* Its ticks are whole numbers, and it ends at most. */
struct axis axis_of_steps(double least, double most);

/* From 0 to 1. What lies outside is moved to the edge. */
double axis_place(const struct axis *axis, double value);
