/* tests/fuzz/mutation.h - small changes to an input, most of which leave its syntax whole. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Makes one change, which only the key and the two inputs decide. It may copy from other. */
void mutate(struct buffer *input, const struct buffer *other, uint64_t key);
