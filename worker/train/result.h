/* worker/train/result.h - export the model that training ends with: the last, or the best. */
#pragma once

#include "worker/train/snapshot.h"

/* All ranks call it, once they have saved now->step. It may change the replica's weights. */
int result_export(struct replica *replica, const struct snapshot *now, struct pt_error *err);
