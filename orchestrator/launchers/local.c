#include "orchestrator/launchers/local.h"

#include <sys/statvfs.h>

#include "base/file.h"
#include "base/text.h"
#include "orchestrator/launchers/local_scratch.h"

/* Containers often have too little shared memory for MPI and NCCL, so the room is worth telling. */
static int examine(struct buffer *words, struct pt_error *err)
{
    char scratch[PATH_MAX];
    char parent[PATH_MAX];
    struct statvfs space;

    if (local_scratch_create(scratch, err) < 0 || path_remove(scratch, err) < 0)
        return pt_wrap(err, "the local launcher needs /dev/shm or $TMPDIR to be writable");

    path_parent(parent, scratch);
    buffer_print(words, "ready; ranks meet in %s", parent);
    if (statvfs(parent, &space) == 0) {
        buffer_print(words, ", which has ");
        text_append_size(words, (int64_t)(space.f_bavail * space.f_frsize), 0);
        buffer_print(words, " free");
    }
    return 0;
}

const struct launcher local_launcher = {
    .name = "local",
    .command = LOCAL_HOST_COMMAND,
    .takes_errands = true,
    .clean_up = local_scratch_sweep,
    .examine = examine,
};
