/* base/machine.h - the clock and the cores of the machine that this process is on. */
#pragma once

/* Seconds since some fixed moment; never steps back. */
double machine_time_s(void);
/* Seconds since 1970, which machines share; may step either way. */
double machine_date_s(void);

/* The cores that the affinity mask and the cgroup's quota (v1 or v2) leave us; at least 1. */
int machine_cores(void);

/* The whole cores within the tightest quota on our cgroup and its ancestors: at least 1, and
 * INT_MAX without a quota. /proc and /sys are looked for under root, which is "" for the real. */
int machine_quota_cores(const char *root);
