#include "orchestrator/launcher.h"

#include <stdlib.h>
#include <unistd.h>

#include "orchestrator/command_line.h"

int launcher_prepare(const struct launcher *launcher, const struct launch *launch,
                     struct buffer *words, struct pt_error *err)
{
    /* By default a thread spins for milliseconds at each barrier, on the very core that a preempted
     * partner needs. libgomp reads this only as the program loads, and a lone rank never does. */
    if (setenv("GOMP_SPINCOUNT", "1000", false) < 0)
        return pt_fail_errno(err, "cannot set GOMP_SPINCOUNT");

    command_line_add(words, "%s", launch->program);
    command_line_add(words, "%s", launcher->command);
    command_line_add(words, "%s", launch->folder);
    command_line_add(words, "%d", getpid());
    return buffer_check(words, err);
}
