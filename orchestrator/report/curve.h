/* orchestrator/report/curve.h - a figure over any number of steps, in constant memory.
 *
 * Steps fall into bins of one width, and when the bins run out, neighbours merge. A bin keeps its
 * extremes, so a spike of one step survives a million others. */
#pragma once

#include <stdint.h>

#include "orchestrator/report/readings.h"

#define CURVE_BINS 320
#define CURVE_LAST_STEP ((int64_t)1 << 53)

struct bin {
    int64_t count; /* of values; the next four mean nothing without any */
    double step;   /* their mean, as is the value */
    double value;
    double least;
    double most;
    int64_t missing; /* steps whose value is null or not finite */
};

/* Start from a zeroed one. */
struct curve {
    char name[READING_NAME_BYTES];
    int64_t first_step;
    int64_t bin_steps; /* a power of two; zero while it is empty */
    struct bin bins[CURVE_BINS];

    int64_t last_step; /* the highest */
    double last_value; /* there; NaN if it is missing */
};

/* step is from 0 to CURVE_LAST_STEP. One before the first that was added joins the first bin. */
void curve_add(struct curve *curve, int64_t step, double value);

/* All of its bins as one. */
struct bin curve_total(const struct curve *curve);
void bin_merge(struct bin *into, const struct bin *other);
