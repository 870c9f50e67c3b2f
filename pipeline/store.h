/* pipeline/store.h - where stages work, and where their outputs stay.
 *
 *     <store>/<type>-<key>/     an entry
 *         key.json              what the key is a digest of
 *         lock                  held by the run that works here (base/lease.h)
 *         fence                 names the attempt whose ranks may write (base/fence.h)
 *         output/               what the stage writes, and what <run>/<stage> links to
 *         finishing             a draft of `finished`, which waits for the output to be synced
 *         finished              lists output/, and appears last; only then may other stages read
 *         condemned             a --force wants this redone, and has not cleared it yet
 *
 * The lock dies with its process, so a crash leaves unfinished work that the next run continues.
 *
 * An entry is made without waiting for the disk, since it holds nothing yet that a power cut could
 * cost. It has to be synced before it does. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/json.h"

#define STORE_NAME ".store"

/* A folder in an output, of links to files that are used where they lie. While one leads nowhere
 * the output is not finished, so that its stage runs again and finds where the data has moved. */
#define STORE_BORROWED_FOLDER "borrowed"

/* The store of the runs in a folder: $PTFLOW_STORE, or else the one beside them. Absolute. */
int store_locate(char store[PATH_MAX], const char *runs, struct pt_error *err);

/* Fails if a newer ptflow has described or finished the entry. Nothing may then change it. */
int store_check_version(const char *entry, struct pt_error *err);

bool store_is_finished(const char *entry);
/* Whether the output holds anything, finished or not. */
bool store_has_work(const char *entry);
int store_output(char output[PATH_MAX], const char *entry, struct pt_error *err);

/* Creates the entry if need be, and tries its lock without waiting. Returns 1 and sets *lock, or
 * 0 when another holds it, even in this process. The entry may have been finished meanwhile: look
 * again. */
int store_try_lock(const char *entry, const cJSON *description, int *lock, struct pt_error *err);
/* Likewise for an entry that exists, and that the caller is not going to work in. It may take
 * some seconds to learn that a holder on another machine has died. */
int store_try_hold(const char *entry, int *lock, struct pt_error *err);
void store_unlock(int lock);

/* With the lock, before a launch: shuts out the ranks of every attempt but this one, which is named
 * by its folder. Finishing shuts out those too. */
int store_admit(const char *entry, const char *attempt, struct pt_error *err);
/* For a rank, before it writes. Fails unless its attempt is the one that was admitted last. */
int store_enter(const char *output, const char *attempt, struct pt_error *err);

/* Needs no lock, and leaves the output as it is. The mark stays until the entry is cleared. An
 * entry that does not exist needs none. */
int store_condemn(const char *entry, struct pt_error *err);
bool store_is_condemned(const char *entry);

/* Needs the lock. Leaves an unfinished entry with an empty output. */
int store_clear(const char *entry, struct pt_error *err);

/* Waits until the disk has the entry and the names in its output, whose files are their writers'
 * to sync. */
int store_sync(const char *entry, struct pt_error *err);

/* To finish an entry, with its lock: draft the mark, sync the entry, mark it, and sync its folder.
 * The steps are apart so that entries can share the waits, on any thread. */
int store_draft_mark(const char *entry, struct pt_error *err);
int store_mark(const char *entry, struct pt_error *err);

/* Fails, with its name, at a file that ptflow did not put into the entry. What an output holds
 * before it is finished is taken on trust, except for base/stranger.h's kept folders. */
int store_check_authorship(const char *entry, struct pt_error *err);
/* Likewise, but only for what store_clear would remove. */
int store_check_clearable(const char *entry, const char *stage, struct pt_error *err);

/* Points <run>/<name> at the entry's output in one step. Refuses to replace what is not a link.
 * The run's folder is the caller's to sync. */
int store_link(const char *entry, const char *run, const char *name, struct pt_error *err);
/* Whether <run>/<name> is a link. If so, path leads to its entry's key.json, or nowhere. */
bool store_find_description(char path[PATH_MAX], const char *run, const char *name);
