#include "orchestrator/report/curve.h"

#include <math.h>

#include "base/number.h"

/* Beyond this, an axis could overflow. */
#define LARGEST_VALUE 1e300

void bin_merge(struct bin *into, const struct bin *other)
{
    int64_t missing = into->missing + other->missing;

    if (into->count == 0) {
        *into = *other;
    } else if (other->count > 0) {
        double share = (double)other->count / (double)(into->count + other->count);

        into->count += other->count;
        into->step += share * (other->step - into->step);
        into->value += share * (other->value - into->value);
        into->least = fmin(into->least, other->least);
        into->most = fmax(into->most, other->most);
    }
    into->missing = missing;
}

static void widen(struct curve *curve)
{
    for (int i = 0; i < CURVE_BINS; i++) {
        struct bin old = curve->bins[i];

        curve->bins[i] = (struct bin){0};
        bin_merge(&curve->bins[i / 2], &old);
    }
    curve->bin_steps *= 2;
}

void curve_add(struct curve *curve, int64_t step, double value)
{
    struct bin sample = {.missing = 1};

    if (fabs(value) < LARGEST_VALUE)
        sample = (struct bin){1, (double)step, value, value, value, 0};

    if (curve->bin_steps == 0) {
        curve->first_step = step;
        curve->bin_steps = 1;
    }
    if (step >= curve->last_step) {
        curve->last_step = step;
        curve->last_value = sample.count > 0 ? value : NAN;
    }

    int64_t offset = larger(step - curve->first_step, 0);

    while (offset >= CURVE_BINS * curve->bin_steps)
        widen(curve);
    bin_merge(&curve->bins[offset / curve->bin_steps], &sample);
}

struct bin curve_total(const struct curve *curve)
{
    struct bin total = {0};

    for (int i = 0; i < CURVE_BINS; i++)
        bin_merge(&total, &curve->bins[i]);
    return total;
}
