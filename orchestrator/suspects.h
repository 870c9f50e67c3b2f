/* orchestrator/suspects.h - the hosts that attempts have failed on.
 *
 * Part of the state machine: no I/O and no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/report.h"

#define SUSPECTS_CAPACITY 32
#define SUSPECTS_MOST_STRIKES 3

struct suspect {
    char host[REPORT_HOST_BYTES];
    int strikes;
    double struck_s; /* last */
};

/* Start from a zeroed one. */
struct suspects {
    struct suspect list[SUSPECTS_CAPACITY];
    int count;
};

/* Passes over what is no host's name, such as "". */
void suspects_strike(struct suspects *suspects, const char *host, double now_s);
bool suspect_is_excluded(const struct suspect *suspect);

/* As many of the excluded hosts as fit, with commas between. */
void suspects_list_excluded(const struct suspects *suspects, char *hosts, size_t size);
