/* base/thread.h - start a thread that works in the background. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#include "base/error.h"

/* The thread has every signal blocked, so that none is handled on it or interrupts its calls.
 * purpose completes "cannot start the thread that ...". */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context, const char *purpose,
                 struct pt_error *err);
