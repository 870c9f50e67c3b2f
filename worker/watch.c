#include "worker/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/chore.h"
#include "base/fence.h"
#include "base/file.h"
#include "pipeline/store.h"

#define LOOK_EVERY_MS 2000

static struct chore *chore;

static void look(void *unused)
{
    struct pt_error err;

    (void)unused;
    file_publish(STDERR_FILENO);
    if (fence_check(&err) == 0 || err.kind != PT_BAD_INPUT)
        return;

    dprintf(STDERR_FILENO, "error: %s\n", err.text);
    _exit(EXIT_FAILURE);
}

int watch_start(const char *output, const char *folder, struct pt_error *err)
{
    static const struct chore_type watch = {"watches the store", LOOK_EVERY_MS, look, NULL};

    if (store_enter(output, folder, err) < 0)
        return -1;

    chore = chore_start(&watch, NULL, err);
    return chore == NULL ? -1 : 0;
}

void watch_stop(void)
{
    chore_stop(chore);
}
