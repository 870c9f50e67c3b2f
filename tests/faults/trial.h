/* tests/faults/trial.h - a small run to plant faults in, and the unbroken one that judges it.
 *
 * Both are the tiny recipe of tests/end_to_end/runs.h on two ranks. An epoch has five steps.
 * In each function, options ends with NULL and may be NULL. */
#pragma once

#include <stdint.h>

#include "tests/end_to_end/runs.h"
#include "tests/faults/plant/plant.h"
#include "tests/support/test.h"

/* Each run's folder, and so its own store. */
#define BROKEN "broken"
#define UNBROKEN "unbroken"

/* Unless the options say otherwise. A checkpoint is saved every fourth step, and two are kept. */
#define TRIAL_STEPS 14
#define TRIAL_SHARD_ROWS 4 /* and as many in a batch of evaluation */

/* The pattern of the folder in which a step's checkpoint is saved and committed. Takes an int. */
#define PENDING_STEP "*/.attempt-*-step-%d"

/* The fixture. From then on, submits are faulty_ptflow's. */
void trial_set_up(void);

struct program trial_start(const char *folder, const char *const *options);
struct program trial_submit(const char *folder, const char *const *options);
/* Runs the unbroken run. Call it before planting. */
void run_unbroken(const char *const *options);
/* Ends the broken run by SIGTERM, with this step saved. */
void stop_at_step(int step, const char *const *options);

/* Waits for as long as the submit lives, and fails if that was not enough. */
void await_landing(const struct plant *plant, const struct program *submit);
void await_checkpoint(int step, const struct program *submit);
#define assert_landed(plant)                                                                       \
    ck_assert_msg((plant)->landings > 0, "'%s' never came", (plant)->pattern)

/* Of the broken run. */
int64_t newest_checkpoint(void);
void assert_checkpoint_sound(int step);
/* Asserts that an attempt of the latest submit started after this step. */
void assert_resumed_from(int step);

/* Asserts that the broken run's losses, batches, model and evaluation are the unbroken one's, to
 * the last bit, that TensorBoard's file agrees, and that no process or temporary file is left. */
void assert_unharmed(int steps);
