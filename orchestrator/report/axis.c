#include "orchestrator/report/axis.h"

#include <math.h>

#include "base/memory.h"

#define MOST_INTERVALS 5
#define SLACK 1e-9 /* for rounding, in intervals */

/* A range is never less than this part of its values, nor than the least range. */
#define FINEST_SHARE 1e-5
#define LEAST_RANGE 1e-290

static const double round_factors[] = {1, 2, 5};

static double round_interval(double range)
{
    double least = range / MOST_INTERVALS;
    double power = pow(10, floor(log10(least)));

    for (size_t i = 0; i < COUNT_OF(round_factors); i++)
        if (round_factors[i] * power >= least * (1 - SLACK))
            return round_factors[i] * power;
    return 10 * power;
}

static void add_tick(struct axis *axis, double value)
{
    if (axis->tick_count < AXIS_MOST_TICKS)
        axis->ticks[axis->tick_count++] = value;
}

static void add_even_ticks(struct axis *axis, double interval)
{
    double first = ceil(axis->low / interval - SLACK);
    double largest = fmax(fabs(axis->low), fabs(axis->high));

    for (int i = 0; i < AXIS_MOST_TICKS && first + i <= axis->high / interval + SLACK; i++)
        add_tick(axis, (first + i) * interval);
    axis->digits = (int)fmax(floor(log10(largest)) - floor(log10(interval)) + 1, 3);
}

struct axis axis_linear(double least, double most)
{
    double size = fmax(fabs(least), fabs(most));

    if (most - least < fmax(size * FINEST_SHARE, LEAST_RANGE)) {
        double margin = size > LEAST_RANGE ? size / 10 : 1;

        least = least >= 0 ? fmax(least - margin, 0) : least - margin;
        most += margin;
    }

    double interval = round_interval(most - least);
    struct axis axis = {
        .low = floor(least / interval + SLACK) * interval,
        .high = ceil(most / interval - SLACK) * interval,
    };

    add_even_ticks(&axis, interval);
    return axis;
}

struct axis axis_logarithmic(double least, double most)
{
    double decades = log10(most) - log10(least);
    struct axis axis = {
        .is_logarithmic = true,
        .low = log10(least) - decades / 25,
        .high = log10(most) + decades / 25,
        .digits = 3,
    };
    size_t factors = decades < 2.5 ? COUNT_OF(round_factors) : 1;
    int stride = (int)ceil(decades / MOST_INTERVALS);

    for (int power = (int)floor(axis.low / stride) * stride; power <= axis.high; power += stride) {
        for (size_t i = 0; i < factors; i++) {
            double tick = round_factors[i] * pow(10, power);

            if (log10(tick) >= axis.low && log10(tick) <= axis.high)
                add_tick(&axis, tick);
        }
    }
    return axis;
}

struct axis axis_of_steps(double least, double most)
{
    struct axis axis = {.low = least > most / 2 ? least : 0, .high = most};

    if (axis.high - axis.low < 1)
        axis = (struct axis){.high = fmax(most, 1)};

    add_even_ticks(&axis, fmax(round_interval(axis.high - axis.low), 1));
    return axis;
}

double axis_place(const struct axis *axis, double value)
{
    double position = axis->is_logarithmic ? log10(value) : value;

    return fmin(fmax((position - axis->low) / (axis->high - axis->low), 0), 1);
}
