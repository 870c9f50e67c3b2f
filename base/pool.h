/* base/pool.h - threads that share the items of a loop, and sleep in between. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct thread_pool;

/* threads counts the caller of pool_run, so a pool of one starts none. */
struct thread_pool *pool_create(int threads, struct pt_error *err);
/* Accepts NULL. */
void pool_destroy(struct thread_pool *pool);

typedef int pool_task(void *context, int64_t item, struct pt_error *err);

/* Runs the task for the items 0 to count - 1, and waits for them. The error is that of the lowest
 * item that fails, whatever the timing; later ones may not run. Several callers take turns, so a
 * task must not use the same pool. With a NULL pool, all runs in the caller. */
int pool_run(struct thread_pool *pool, int64_t count, pool_task *task, void *context,
             struct pt_error *err);
