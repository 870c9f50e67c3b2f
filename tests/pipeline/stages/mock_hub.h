/* tests/pipeline/stages/mock_hub.h - a model hub on loopback, served by a thread of the test.
 *
 * Its one model, owner/model, holds the files in repository/. As on the public hub, the old name
 * "model" redirects, lists come in pages, and weights lie on another server, here another port. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MOCK_COMMIT "1111111111111111111111111111111111111111"
#define MOCK_LATER_COMMIT "2222222222222222222222222222222222222222"

enum mock_mischief {
    MOCK_REPLY,       /* answers with `reply` */
    MOCK_CUT,         /* hangs up after `bytes` */
    MOCK_CUT_UNSIZED, /* likewise, having promised no length */
    MOCK_STALL,       /* falls silent after `bytes` */
    MOCK_TRICKLE,     /* asks the test to leave after `bytes`, and then goes on very slowly */
    MOCK_WHOLE,       /* ignores the range */
    MOCK_FLIP,        /* flips a bit */
    MOCK_SURPLUS,     /* adds a byte */
};

struct mock_fault {
    const char *request; /* a part of its line in the log */
    int times;
    enum mock_mischief mischief;
    size_t bytes;
    const char *reply; /* a status and headers: "429 Busy\r\nRetry-After: 0" */
};

/* Replaces the environment with one that leads to the mock alone, and has home/ for a home. */
void mock_hub_start(void);
/* Asserts that every fault has landed. */
void mock_hub_stop(void);

/* Faults are tried in the order in which they were planted. */
void mock_hub_plant(struct mock_fault fault);
/* Moves the branch, and empties the log. */
void mock_hub_move(const char *commit);

/* A line for each request: "GET /storage/model.safetensors from=100 token=-". */
const char *mock_hub_log(void);
int mock_hub_count(const char *part_of_line);

const char *mock_hub_address(void);
/* A port of the mock's own that refuses connections. */
const char *mock_hub_dead_address(void);

/* What the hub lists for a file of repository/. Lasts until the next call. */
const char *mock_hub_checksum(const char *name);
