#include <sys/stat.h>

#include "base/file.h"
#include "base/output.h"
#include "orchestrator/cli/command.h"
#include "orchestrator/cli/find_run.h"
#include "orchestrator/report/page.h"

#define PAGE_NAME "report.html"

enum {
    FLAG_OUTPUT,
};

struct selection {
    char folders[PAGE_MOST_RUNS][PATH_MAX];
    const char *runs[PAGE_MOST_RUNS];
    int count;
};

/* name is as for find_run. A run that is named twice counts once. */
static int select_run(struct selection *selection, const char *name, struct pt_error *err)
{
    char run[PATH_MAX];

    if (find_run(run, name, err) < 0)
        return -1;
    for (int i = 0; i < selection->count; i++)
        if (path_is_same(selection->runs[i], run))
            return 0;

    if (selection->count == PAGE_MOST_RUNS)
        return pt_reject(err, "a page can tell at most %d runs apart; name fewer", PAGE_MOST_RUNS);

    char *folder = selection->folders[selection->count];

    selection->runs[selection->count++] = folder;
    return path_format(folder, err, "%s", run);
}

static int select_runs(struct selection *selection, const struct buffer *operands,
                       struct pt_error *err)
{
    const char *const *names = (const char *const *)operands->data;

    if (operands->size == 0)
        return select_run(selection, NULL, err);

    for (size_t i = 0; i < operands->size / sizeof *names; i++)
        if (select_run(selection, names[i], err) < 0)
            return -1;
    return 0;
}

/* The page takes its place by a rename, which must not cost anybody a link or a device. */
static int choose_path(char path[PATH_MAX], const char *wanted, const char *run,
                       struct pt_error *err)
{
    char folder[PATH_MAX];
    struct stat status;

    if (wanted == NULL)
        return path_format(path, err, "%s/" PAGE_NAME, run);

    if (*wanted == '\0' || (lstat(wanted, &status) == 0 && !S_ISREG(status.st_mode)))
        return pt_reject(err, "--output: '%s' is not a plain file; name one", wanted);
    if (path_format(path, err, "%s", wanted) < 0)
        return -1;

    path_parent(folder, path);
    return path_is_folder(folder) ? 0 : pt_reject(err, "--output: there is no folder %s", folder);
}

static int write_page(const char *path, const struct selection *selection, struct pt_error *err)
{
    struct buffer page = {0};
    int result = page_print(&page, selection->runs, selection->count, err);

    if (result == 0)
        result = output_save(path, page.data, page.size, err);

    buffer_free(&page);
    return result;
}

static int run_report(const struct arguments *arguments, const struct product *product,
                      struct pt_error *err)
{
    const char *wanted = arguments_text(arguments, FLAG_OUTPUT, NULL);
    struct selection selection = {0};
    struct buffer out = {0};
    char path[PATH_MAX];

    (void)product;
    if (select_runs(&selection, &arguments->repeated, err) < 0 ||
        choose_path(path, wanted, selection.runs[0], err) < 0 ||
        write_page(path, &selection, err) < 0)
        return -1;

    buffer_print(&out, "%s\n", path);
    return command_output(&out, err);
}

const struct command report_command = {
    .name = "report",
    .operands = {"[RUN]..."},
    .summary = "Write a page about a run, or one that compares several.",
    .details =
        "It writes " PAGE_NAME " into the first RUN, and prints its path. The page needs no\n"
        "other file and no network. A run may be live. Without RUN, it takes the latest\n"
        "under runs/.",
    .flags = {[FLAG_OUTPUT] = {"--output", "FILE", .help = "write the page there instead"}},
    .run = run_report,
};
