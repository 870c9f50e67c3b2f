/* base/lease.h - one holder at a time, among the machines that share a file.
 *
 * The kernel's lock settles it wherever it reaches, and dies with its process. But a network file
 * system may keep locks to one machine, or have none. So the holder also signs the file, and keeps
 * changing a count in it. A signature that no lock can speak for stands until it has been watched
 * for LEASE_SILENCE_S without a change. No two clocks are ever compared.
 *
 * A holder that was silent for so long, and finds that it has been replaced, says so and ends its
 * process on the spot, as if killed: whatever it wrote next would spoil its successor's work.
 *
 * A lease is a descriptor. Call these from one thread. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum {
    LEASE_SILENCE_S = 10,
    LEASE_HOLDER_SIZE = 128,
};

/* Creates the file if need be. Returns 1 and sets *lease, or 0 when another holds it, even in this
 * process. A holder in doubt counts as alive until a later call has seen enough. */
int lease_try(const char *path, int *lease, struct pt_error *err);
/* Likewise, but watches a holder in doubt until it is known to be alive or dead. */
int lease_take(const char *path, int *lease, struct pt_error *err);

/* Names this process as the holder, and keeps the signature alive from a thread. */
int lease_sign(int lease, const char *path, struct pt_error *err);
/* Call it before acting as a holder: a process that wakes from a suspension may be quicker than
 * that thread. It reads only the signatures that have not been renewed lately. */
void lease_confirm_all(void);
/* Ends the renewals, so that a forked child may sign, and the parent close its descriptor. */
void lease_pause(int lease);
/* Also takes the descriptor of a plain lock. */
void lease_release(int lease);

/* Gives the live holder's name, or "". Takes nothing, and watches as lease_take does. */
void lease_find_holder(char holder[LEASE_HOLDER_SIZE], const char *path);
void lease_name_holder(char holder[LEASE_HOLDER_SIZE], int pid, const char *host);

/* Whether a lock failed with this errno because the file system has none. */
bool lease_lacks_locks(int error);
