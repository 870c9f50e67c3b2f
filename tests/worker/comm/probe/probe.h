/* tests/worker/comm/probe/probe.h - checks that every one of six ranks makes.
 *
 * Each fails with the first wrong value that its rank finds. */
#pragma once

#include "worker/compute.h"

#define PROBE_RANKS 6

int probe_collectives(struct compute *compute, struct pt_error *err);
int probe_trades(struct compute *compute, struct pt_error *err);
