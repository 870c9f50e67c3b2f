#include "worker/models/positions.h"

#include <math.h>

#define LONGEST_WAVE 10000.0

const char *const position_kind_names[] = {
    [POSITIONS_SINE_2D] = "sine_2d",
    [POSITIONS_SINE_1D] = "sine_1d",
    [POSITIONS_LEARNED] = "learned",
    NULL,
};

/* Four quarters: the sines and cosines of the patch's column, then those of its row. */
static double sine_2d(const void *context, int64_t token, int64_t element)
{
    const struct positions *positions = context;
    int64_t patch = positions->has_class_row ? token - 1 : token;

    if (patch < 0)
        return 0;

    int64_t waves = positions->width / 4;
    int64_t quarter = element / waves;
    int64_t place = quarter < 2 ? patch % positions->grid_columns : patch / positions->grid_columns;
    double angle = (double)place / pow(LONGEST_WAVE, (double)(element % waves) / (double)waves);

    return quarter % 2 == 0 ? sin(angle) : cos(angle);
}

/* Sines and cosines of the token's number, in turn. */
static double sine_1d(const void *context, int64_t token, int64_t element)
{
    const struct positions *positions = context;
    double exponent = (double)(element - element % 2) / (double)positions->width;
    double angle = (double)token / pow(LONGEST_WAVE, exponent);

    return element % 2 == 0 ? sin(angle) : cos(angle);
}

void positions_declare(struct positions *positions, struct scope scope, const char *name)
{
    int64_t patches = positions->grid_rows * positions->grid_columns;
    int64_t tokens = positions->has_class_row ? 1 + patches : patches;
    struct parameter_spec spec = {
        .shape = {3, {1, tokens, positions->width}},
        .columns = positions->width,
        .is_table = true,
    };

    if (positions->kind == POSITIONS_LEARNED) {
        spec.initializer = (struct initializer){NORMAL, 0.02};
        spec.decays = true;
    } else {
        spec.formula.at = positions->kind == POSITIONS_SINE_2D ? sine_2d : sine_1d;
        spec.formula.context = positions;
        spec.is_fixed = true;
    }
    positions->table = &parameter_declare(scope, name, spec)->tensor;
}
