#include "pipeline/stages/splits.h"

#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "base/number.h"
#include "base/permutation.h"
#include "base/random.h"

static int64_t count_share(int64_t rows, double share)
{
    return share > 0 ? larger(llround((double)rows * share), 1) : 0;
}

static int64_t count_aside(const struct dealing *dealing)
{
    return dealing->counts[SPLIT_VALIDATION] + dealing->counts[SPLIT_TEST];
}

int dealing_plan(struct dealing *dealing, int64_t rows, int64_t seed, double validation_share,
                 double test_share, struct pt_error *err)
{
    dealing->key = random_purpose((uint64_t)seed, "splits");
    dealing->rows = rows;
    dealing->counts[SPLIT_VALIDATION] = count_share(rows, validation_share);
    dealing->counts[SPLIT_TEST] = count_share(rows, test_share);
    dealing->counts[SPLIT_TRAINING] = rows - count_aside(dealing);

    if (count_aside(dealing) > 0 && count_aside(dealing) >= rows)
        return pt_reject(err,
                         "has %" PRId64 " rows, so setting %" PRId64
                         " aside leaves none to train on; add rows, or lower data_options.val and "
                         "data_options.tst",
                         rows, count_aside(dealing));
    return 0;
}

enum data_split dealing_split(const struct dealing *dealing, int64_t row)
{
    if (count_aside(dealing) == 0)
        return SPLIT_TRAINING;

    int64_t place = permute(dealing->key, dealing->rows, row);

    if (place < dealing->counts[SPLIT_TEST])
        return SPLIT_TEST;
    return place < count_aside(dealing) ? SPLIT_VALIDATION : SPLIT_TRAINING;
}

int64_t dealing_fingerprint(const struct dealing *dealing)
{
    return count_aside(dealing) > 0 ? hash_fingerprint(dealing, sizeof *dealing) : 0;
}
