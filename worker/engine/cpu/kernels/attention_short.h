/* worker/engine/cpu/kernels/attention_short.h - one head of one short sequence, with no mask and no
 * dropout. */
#pragma once

#include "worker/engine/cpu/kernels/set.h"

int64_t IN_SET(short_scratch_floats)(int64_t rows, int64_t head_size);

/* scratch is a thread's, for its alignment. */
void IN_SET(attend_short)(const struct attention *attention, struct span rows, int64_t head,
                          float *scratch);
void IN_SET(attend_short_backward)(const struct attention *attention,
                                   const struct attention_gradients *gradients, struct span rows,
                                   int64_t head, float *scratch);
