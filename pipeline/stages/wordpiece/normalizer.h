/* pipeline/stages/wordpiece/normalizer.h - clean text, as Hugging Face's BertNormalizer does.
 *
 * Control characters go, and all white space becomes blanks. Start from the three settings. */
#pragma once

#include "base/buffer.h"
#include "pipeline/stages/text/unicode.h"

struct normalizer {
    bool lower_case;
    bool strip_accents;
    bool split_ideographs; /* put blanks around each */

    struct buffer text;
    struct buffer marks; /* int32_t: adjacent ones, which wait to be sorted */
};

/* Points text at its normal form, which is valid until the next call. */
int normalizer_apply(struct normalizer *normalizer, struct text_span *text, struct pt_error *err);

void normalizer_free(struct normalizer *normalizer);
