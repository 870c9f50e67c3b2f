/* tests/fuzz/target.h - a harness around some parsers, which libFuzzer and the suite both drive.
 *
 * An input is a bundle of files (bundle.h). It is unpacked into GIVEN, within a scratch folder that
 * is the current one while the harness runs. A harness starts no program, opens no connection, and
 * writes only there. It aborts when a property does not hold. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

#define GIVEN "given"
#define WRITTEN "written" /* an empty folder, for what has to read back equal */

struct target {
    const char *name;
    /* Returns whether the parsers took all that they were given. */
    bool (*run)(void);
    /* Optional, beside the bundles in seeds/<name>/. Has ptflow's own writers fill GIVEN. Returns
     * false when there is no seed of that number. */
    bool (*write_seed)(int number);
    /* Optional. Patterns for files or folders of the tree that are seeds too. Ends with NULL. */
    const char *const *borrowed_seeds;
};

/* Makes the scratch folder, in memory if it can. It goes when the process exits. */
void scratch_create(void);

bool target_run(const struct target *target, const char *input, size_t size);

/* Appends a struct buffer for each seed. */
void target_list_seeds(const struct target *target, const char *source_tree, struct buffer *seeds);
void seeds_free(struct buffer *seeds);
