/* worker/models/xc/label_start.h - start each label's weights from its own text.
 *
 * A label with few training rows, or none, cannot learn its weights from them. So they start as the
 * direction in which the encoder's vector for its text departs from the documents' mean. The first
 * logits are then about
 *
 *     label_start * (cosine(document, label) - 1)
 *
 * and training teaches the encoder to bring a document near the text of its labels. */
#pragma once

#include "worker/models/xc/xc.h"

/* Sets this rank's rows of the classifier. */
int label_start_derive(const struct xc *xc, struct graph *graph, struct reporter *reporter,
                       struct pt_error *err);
