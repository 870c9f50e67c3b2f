#include "worker/command/environment.h"

#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "worker/command/words.h"
#include "worker/peers.h"

/* Where rank 0's program may listen for the others. */
struct meeting {
    char host[HOST_NAME_MAX + 1];
    int port;
};

static void set(cJSON *environment, const char *name, const char *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(environment, name);
    cJSON_AddStringToObject(environment, name, value);
}

static void set_number(cJSON *environment, const char *name, int value)
{
    char digits[16];

    snprintf(digits, sizeof digits, "%d", value);
    set(environment, name, digits);
}

static int inherit(cJSON *environment, struct pt_error *err)
{
    struct buffer name = {0};

    for (char **entry = environ; *entry != NULL; entry++) {
        const char *equals = strchr(*entry, '=');

        if (equals != NULL) {
            buffer_truncate(&name, 0);
            buffer_append(&name, *entry, (size_t)(equals - *entry));
            set(environment, buffer_text(&name), equals + 1);
        }
    }

    int result = buffer_check(&name, err);

    buffer_free(&name);
    return result;
}

/* The kernel picks one at random, so a straggler of the last attempt finds nobody there. */
static int find_free_port(struct pt_error *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool found = probe >= 0 && bind(probe, (struct sockaddr *)&address, size) == 0 &&
                 getsockname(probe, (struct sockaddr *)&address, &size) == 0;
    int port = found ? ntohs(address.sin_port) : pt_fail_errno(err, "cannot find a free port");

    if (probe >= 0)
        close(probe);
    return port;
}

static bool spans_nodes(const struct stage_job *job)
{
    return job->local_ranks < job->ranks;
}

static int agree_on_meeting(const struct stage_job *job, struct meeting *meeting,
                            struct pt_error *err)
{
    /* A laptop's name often resolves to nothing. */
    *meeting = (struct meeting){.host = "127.0.0.1"};

    if (job->rank == 0) {
        if (spans_nodes(job) && gethostname(meeting->host, sizeof meeting->host) < 0)
            return pt_fail_errno(err, "cannot find this machine's name");

        meeting->port = find_free_port(err);
        if (meeting->port < 0)
            return -1;
    }
    return job->ranks == 1 ? 0 : peers_broadcast("meeting", meeting, sizeof *meeting, err);
}

static int imitate_torchrun(cJSON *environment, const struct stage_job *job, struct pt_error *err)
{
    const char *node = spans_nodes(job) ? getenv("SLURM_NODEID") : NULL;
    struct meeting meeting;

    if (agree_on_meeting(job, &meeting, err) < 0)
        return -1;

    set_number(environment, "RANK", job->rank);
    set_number(environment, "WORLD_SIZE", job->ranks);
    set_number(environment, "LOCAL_RANK", job->local_rank);
    set_number(environment, "LOCAL_WORLD_SIZE", job->local_ranks);
    set(environment, "GROUP_RANK", node != NULL ? node : "0");
    set(environment, "MASTER_ADDR", meeting.host);
    set_number(environment, "MASTER_PORT", meeting.port);

    /* Frameworks take the first as the sign that they need not start ranks themselves. */
    set(environment, "TORCHELASTIC_RUN_ID", job->name);
    set_number(environment, "TORCHELASTIC_RESTART_COUNT", job->attempt - 1);
    cJSON_DeleteItemFromObjectCaseSensitive(environment, "TORCHELASTIC_USE_AGENT_STORE");

    if (getenv("OMP_NUM_THREADS") == NULL)
        set_number(environment, "OMP_NUM_THREADS", job->threads);
    if (getenv("PYTHONUNBUFFERED") == NULL)
        set(environment, "PYTHONUNBUFFERED", "1");
    return 0;
}

/* The rank's GPUs are numbered among those that it sees, which may be named by UUID. */
static void append_gpu(struct buffer *list, int gpu)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    for (int i = 0; visible != NULL && i < gpu; i++) {
        visible = strchr(visible, ',');
        visible = visible != NULL ? visible + 1 : NULL;
    }

    if (visible != NULL)
        buffer_append(list, visible, strcspn(visible, ","));
    else
        buffer_print(list, "%d", gpu);
}

/* The program sees its stage's GPUs and no others, so that LOCAL_RANK numbers its own. */
static int show_gpus(cJSON *environment, const struct stage_job *job, struct pt_error *err)
{
    struct buffer list = {0};

    for (int i = 0; i < job->gpus->count; i++) {
        buffer_print(&list, "%s", i > 0 ? "," : "");
        append_gpu(&list, job->gpus->items[i]);
    }
    set(environment, "CUDA_VISIBLE_DEVICES", buffer_text(&list));

    int result = buffer_check(&list, err);

    buffer_free(&list);
    return result;
}

static int set_expanded(cJSON *environment, const cJSON *variables, const cJSON *entry,
                        struct pt_error *err)
{
    struct buffer value = {0};
    int result = words_expand(variables, entry->valuestring, &value, err);

    set(environment, entry->string, buffer_text(&value));
    buffer_free(&value);
    return result;
}

static int fill(cJSON *environment, const struct stage_job *job,
                const struct command_config *config, const cJSON *variables, struct pt_error *err)
{
    const cJSON *entry;

    if (inherit(environment, err) < 0 || imitate_torchrun(environment, job, err) < 0 ||
        show_gpus(environment, job, err) < 0)
        return -1;

    set(environment, "PWD", config->directory);

    cJSON_ArrayForEach(entry, config->env)
        if (set_expanded(environment, variables, entry, err) < 0)
            return -1;

    cJSON_ArrayForEach(entry, variables)
        set(environment, entry->string, entry->valuestring);
    return json_check_memory(err);
}

cJSON *environment_create(const struct stage_job *job, const struct command_config *config,
                          const cJSON *variables, struct pt_error *err)
{
    cJSON *environment = cJSON_CreateObject();

    if (fill(environment, job, config, variables, err) < 0) {
        cJSON_Delete(environment);
        return NULL;
    }
    return environment;
}
