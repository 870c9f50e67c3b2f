#include "orchestrator/cli/cli.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "orchestrator/cli/command.h"
#include "orchestrator/cli/complete.h"
#include "orchestrator/cli/help.h"
#include "orchestrator/gpu_count.h"
#include "orchestrator/launchers/local.h"
#include "orchestrator/launchers/slurm.h"
#include "orchestrator/state.h"
#include "video/service.h"
#include "worker/rank.h"

static int run_command(int count, char **words, const struct product *product, struct pt_error *err)
{
    struct suggestion suggestion = {.wrong = words[0]};
    const struct command *command = command_find(words[0]);
    struct arguments arguments;

    if (command == NULL) {
        command_suggest(&suggestion);
        suggestion_offer(&suggestion, "--help");
        suggestion_offer(&suggestion, "--version");
        return pt_reject(err, "there is no command '%s'; %s", words[0],
                         suggestion_text(&suggestion));
    }

    int status = command_parse(command, count - 1, words + 1, &arguments, err);

    if (status == 0 && arguments.wants_help)
        status = help_show(command->name, product, err);
    else if (status == 0)
        status = command->run(&arguments, product, err);

    arguments_free(&arguments);
    return status;
}

static int dispatch(int count, char **words, const struct product *product, struct pt_error *err)
{
    struct buffer text = {0};

    if (count < 2) {
        help_print_overview(product, &text);
        command_tell(&text);
        return STATUS_BAD_INPUT;
    }

    if (count == 4 && strcmp(words[1], COMPLETE_COMMAND) == 0)
        return complete_main(words[2], words[3], product, err);

    if (strcmp(words[1], "--version") == 0) {
        buffer_print(&text, "ptflow %s\n", PTFLOW_VERSION);
        return command_output(&text, err);
    }

    if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0)
        return help_show(count > 2 ? words[2] : NULL, product, err);
    return run_command(count - 1, words + 1, product, err);
}

/* Were one of them closed, the next file to be opened would receive our messages. */
static void fill_standard_streams(void)
{
    int descriptor = open("/dev/null", O_RDWR);

    while (descriptor >= 0 && descriptor <= STDERR_FILENO)
        descriptor = dup(descriptor);
    if (descriptor >= 0)
        close(descriptor);
}

static int run_rank(const void *product, const char *folder, bool *is_fresh)
{
    return rank_main(folder, ((const struct product *)product)->stage_types, is_fresh);
}

int cli_main(int count, char **words, const struct product *product)
{
    /* A limit on the size of files is then an error like a full disk, and names its file. */
    signal(SIGXFSZ, SIG_IGN);

    if (count == 2 && strcmp(words[1], GPU_COUNT_COMMAND) == 0)
        return gpu_count_main(product->count_gpus);
    if (count == 2 && strcmp(words[1], VIDEO_CHILD_COMMAND) == 0)
        video_service_main();
    if (count == 3 && strcmp(words[1], JOB_RANK_COMMAND) == 0)
        return run_rank(product, words[2], &(bool){false});
    if (count == 4 && strcmp(words[1], LOCAL_HOST_COMMAND) == 0)
        local_host_main(words[2], words[3], &(struct lone_rank){run_rank, product});
    if (count == 4 && strcmp(words[1], SLURM_SUPERVISOR_COMMAND) == 0)
        slurm_supervisor_main(words[2], words[3]);

    struct pt_error err;
    struct buffer message = {0};

    fill_standard_streams();

    int status = dispatch(count, words, product, &err);

    if (status >= 0)
        return status;

    buffer_print(&message, "ptflow: %s\n", err.text);
    command_tell(&message);
    return err.kind == PT_BAD_INPUT || err.kind == PT_TOO_NEW ? STATUS_BAD_INPUT : STATUS_FAILED;
}
