#include "base/machine.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

enum {
    SMALL_FILE_BYTES = 1 << 16
};

static double read_clock_s(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double machine_time_s(void)
{
    return read_clock_s(CLOCK_MONOTONIC);
}

double machine_date_s(void)
{
    return read_clock_s(CLOCK_REALTIME);
}

/* Appends folder/name and a blank. A file that cannot be read sets no limit, so is no error. */
static void append_file(struct buffer *text, const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct pt_error ignored;

    if (path_format(path, &ignored, "%s/%s", folder, name) == 0)
        file_read(path, SMALL_FILE_BYTES, text, &ignored);
    buffer_print(text, " ");
}

/* v2 keeps "<quota> <period>" in one file, and v1 in two. No quota reads as "max" or -1. */
static int64_t quota_of_group(const char *folder)
{
    struct buffer text = {0};
    char *rest;

    append_file(&text, folder, "cpu.max");
    append_file(&text, folder, "cpu.cfs_quota_us");
    append_file(&text, folder, "cpu.cfs_period_us");

    int64_t quota = strtoll(buffer_text(&text), &rest, 10);
    int64_t period = strtoll(rest, NULL, 10);

    buffer_free(&text);

    /* Rounded down: threads that wait for each other all stall when one is throttled. */
    return quota > 0 && period > 0 ? larger(quota / period, 1) : INT_MAX;
}

/* Climbing also finds a container's own group, which is mounted at the top whatever its name. */
static int64_t quota_of_ancestry(const char *root, const char *controllers, char *group)
{
    int64_t cores = INT_MAX;

    for (;;) {
        char folder[PATH_MAX];
        struct pt_error ignored;
        char *last_slash = strrchr(group, '/');

        if (path_format(folder, &ignored, "%s/sys/fs/cgroup/%s%s", root, controllers, group) == 0)
            cores = smaller(cores, quota_of_group(folder));

        if (last_slash == NULL)
            return cores;
        *last_slash = '\0';
    }
}

int machine_quota_cores(const char *root)
{
    struct buffer lines = {0};
    int64_t cores = INT_MAX;

    append_file(&lines, root, "proc/self/cgroup");

    /* Each line is "<id>:<controllers>:<group>". v2 names no controllers. */
    for (char *rest = lines.data; rest != NULL;) {
        char *group = strsep(&rest, "\n");

        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");

        if (group != NULL && (controllers[0] == '\0' || text_starts_with(controllers, "cpu")))
            cores = smaller(cores, quota_of_ancestry(root, controllers, group));
    }

    buffer_free(&lines);
    return (int)cores;
}

int machine_cores(void)
{
    cpu_set_t allowed[8]; /* the kernel refuses a mask that is narrower than its own */

    if (sched_getaffinity(0, sizeof allowed, allowed) < 0)
        return 1;
    return (int)smaller(CPU_COUNT_S(sizeof allowed, allowed), machine_quota_cores(""));
}
