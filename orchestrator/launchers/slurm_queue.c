#include "orchestrator/launchers/slurm_queue.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define SQUEUE "squeue", "--noheader", "--all"

static const char job_format[] = "--Format=JobID:|,State:|,PreemptTime:|,TimeLeft:|,TimeLimit:|,"
                                 "Partition:|,tres-per-node:|,NumNodes:|,NodeList:|,Reason:|";

static const char *next_field(char **rest)
{
    return *rest != NULL ? strsep(rest, "|") : "";
}

static bool list_has(const char *list, const char *name, size_t length)
{
    while (*list != '\0') {
        size_t size = strcspn(list, ",");

        if (size == length && memcmp(list, name, length) == 0)
            return true;
        list += size + (list[size] == ',');
    }
    return false;
}

/* False if it was there already. */
static bool list_add(struct buffer *list, const char *name)
{
    if (list_has(buffer_text(list), name, strlen(name)))
        return false;

    buffer_print(list, "%s%s", list->size > 0 ? "," : "", name);
    return true;
}

/* "4:59", "2:00:00" or "1-12:00:00". Anything else is no limit. */
static double parse_duration_s(const char *text)
{
    double days = 0;
    double seconds = 0;

    while (isdigit((unsigned char)*text)) {
        char *end;
        double number = (double)strtol(text, &end, 10);

        if (*end == '-')
            days = number;
        else
            seconds = seconds * 60 + number;
        if (*end == '\0')
            return days * 86400 + seconds;
        text = end + 1;
    }
    return INFINITY;
}

/* From a node's "gpu:a100:4(S:0-1),nic:1", or a job's "gres:gpu:4", "gres/gpu=4" or "gres/gpu".
 * type may be NULL. */
static int count_gpus(const char *list, const char *type)
{
    int64_t total = 0;

    for (const char *at = strstr(list, "gpu"); at != NULL; at = strstr(at, "gpu")) {
        bool is_name =
            (at == list || strchr(",:/", at[-1]) != NULL) && strchr(":=,(", at[3]) != NULL;
        char item[128];
        int64_t count = 1;

        snprintf(item, sizeof item, "%.*s", (int)strcspn(at, ",("), at);
        at += strlen(item);

        const char *last = strrchr(item, strchr(item, '=') != NULL ? '=' : ':');

        if (last != NULL)
            text_to_integer(last + 1, 0, 1024, &count);
        if (is_name && (type == NULL || strstr(item, type) != NULL))
            total += count;
    }
    return (int)smaller(total, INT_MAX);
}

static void parse_job(char *line, struct slurm_job *job)
{
    snprintf(job->id, sizeof job->id, "%s", next_field(&line));
    snprintf(job->state, sizeof job->state, "%s", next_field(&line));
    job->preempted = isdigit((unsigned char)*next_field(&line));
    job->left_s = parse_duration_s(next_field(&line));
    job->limit_s = parse_duration_s(next_field(&line));
    snprintf(job->partition, sizeof job->partition, "%s", next_field(&line));
    job->gpus_per_node = count_gpus(next_field(&line), NULL);
    job->node_count = slurm_leading_count(next_field(&line));
    snprintf(job->nodes, sizeof job->nodes, "%s", next_field(&line));
    snprintf(job->reason, sizeof job->reason, "%s", next_field(&line));
}

bool slurm_job_is_alive(const struct slurm_job *job)
{
    static const char ends[] = "COMPLETING,COMPLETED,CANCELLED,FAILED,TIMEOUT,NODE_FAIL,PREEMPTED,"
                               "BOOT_FAIL,DEADLINE,OUT_OF_MEMORY";

    return !list_has(ends, job->state, strlen(job->state));
}

static int list_jobs(const struct slurm_client *client, const char *flag, const char *value,
                     struct buffer *answer, struct pt_error *err)
{
    return slurm_ask(client, SLURM_WORDS(SQUEUE, "--me", "--states=all", flag, value, job_format),
                     answer, err);
}

/* The first line whose job is in the list, or is not. */
static bool pick_job(struct buffer *answer, const char *ids, bool listed, struct slurm_job *job)
{
    char *rest = answer->data;

    for (char *line = slurm_next_line(&rest); line != NULL; line = slurm_next_line(&rest)) {
        if (list_has(ids, line, strcspn(line, "|")) == listed) {
            parse_job(line, job);
            return true;
        }
    }
    return false;
}

int slurm_find_job(const struct slurm_client *client, const char *id, struct slurm_job *job,
                   struct pt_error *err)
{
    struct buffer answer = {0};
    int result = list_jobs(client, "--jobs", id, &answer, err);

    /* The number of an array's job also stands for the whole array. */
    if (result == 0 && !pick_job(&answer, id, true, job))
        result = pt_fail(err, "squeue does not list job %.30s", id);

    buffer_free(&answer);
    return result;
}

int slurm_find_new_job(const struct slurm_client *client, const char *name, const char *old_ids,
                       struct slurm_job *job, struct pt_error *err)
{
    struct buffer answer = {0};
    int result = list_jobs(client, "--name", name, &answer, err);

    if (result == 0)
        result = pick_job(&answer, old_ids, false, job);

    buffer_free(&answer);
    return result;
}

int slurm_list_named(const struct slurm_client *client, const char *name, struct buffer *ids,
                     struct pt_error *err)
{
    struct buffer answer = {0};
    int result = list_jobs(client, "--name", name, &answer, err);
    char *rest = answer.data;

    for (char *line = slurm_next_line(&rest); line != NULL; line = slurm_next_line(&rest))
        list_add(ids, next_field(&line));

    buffer_free(&answer);
    return result < 0 ? -1 : buffer_check(ids, err);
}

/* listing prints "id|state|name" for each. */
static int cancel_listed(const struct slurm_client *client, const char *const *listing,
                         const char *pattern, struct pt_error *err)
{
    struct buffer answer = {0};
    struct buffer unused = {0};
    struct pt_error ignored;
    int count = slurm_ask(client, listing, &answer, err);
    char *rest = count == 0 ? answer.data : NULL;

    for (char *line = slurm_next_line(&rest); line != NULL; line = slurm_next_line(&rest)) {
        const char *id = next_field(&line);
        const char *state = next_field(&line);

        if (line == NULL || fnmatch(pattern, line, 0) != 0)
            continue;

        /* It may have ended meanwhile. If not, the next look finds it again. */
        if (strcmp(state, "COMPLETING") != 0)
            slurm_ask(client, SLURM_WORDS("scancel", id), &unused, &ignored);
        count++;
    }

    buffer_free(&answer);
    buffer_free(&unused);
    return count;
}

int slurm_cancel_jobs(const struct slurm_client *client, const char *job, const char *pattern,
                      struct pt_error *err)
{
    const char *const *listing =
        SLURM_WORDS(SQUEUE, "--me", "--format=%A|%T|%j", job != NULL ? "--jobs" : NULL, job);

    return cancel_listed(client, listing, pattern, err);
}

int slurm_cancel_steps(const struct slurm_client *client, const char *job, const char *pattern,
                       struct pt_error *err)
{
    const char *const *listing = SLURM_WORDS(SQUEUE, "--me", "--steps", "--format=%i||%j",
                                             job != NULL ? "--jobs" : NULL, job);

    return cancel_listed(client, listing, pattern, err);
}

struct node {
    const char *name;
    const char *state; /* "idle", "mixed", "down*" */
    const char *gres;
    const char *features;
};

typedef bool node_test(const struct node *node, const void *context);

/* Appends the list of those that pass and are not excluded, and returns how many they are. */
static int list_nodes(const struct slurm_client *client, const char *flag, const char *value,
                      const char *excluded, node_test *passes, const void *context,
                      struct buffer *names, struct pt_error *err)
{
    struct buffer answer = {0};
    /* sinfo refuses --all beside a partition, which it shows even if it is hidden. */
    const char *reach = strcmp(flag, "--partition") == 0 ? NULL : "--all";
    const char *const *listing =
        SLURM_WORDS("sinfo", "--noheader", "--Node", flag, value, "--format=%N|%T|%G|%f", reach);
    int count = slurm_ask(client, listing, &answer, err);
    char *rest = count == 0 ? answer.data : NULL;

    for (char *line = slurm_next_line(&rest); line != NULL; line = slurm_next_line(&rest)) {
        struct node node;

        node.name = next_field(&line);
        node.state = next_field(&line);
        node.gres = next_field(&line);
        node.features = next_field(&line);

        /* A node has a line for each of its partitions. */
        if (passes(&node, context) && !list_has(excluded, node.name, strlen(node.name)))
            count += list_add(names, node.name);
    }

    buffer_free(&answer);
    return count < 0 || buffer_check(names, err) < 0 ? -1 : count;
}

static bool is_any(const struct node *node, const void *unused)
{
    (void)node;
    (void)unused;
    return true;
}

static bool is_lost(const struct node *node, const void *unused)
{
    (void)unused;
    return text_starts_with(node->state, "down") || strchr(node->state, '*') != NULL;
}

static bool is_sound(const struct node *node, const void *unused)
{
    return !is_lost(node, unused);
}

int slurm_find_place(const struct slurm_client *client, const struct slurm_job *job,
                     const char *excluded, struct buffer *storage, struct slurm_place *place,
                     struct pt_error *err)
{
    place->node_count =
        list_nodes(client, "--nodes", job->nodes, excluded, is_sound, NULL, storage, err);
    place->nodes = buffer_text(storage);
    place->job = job->id;
    return place->node_count < 0 ? -1 : 0;
}

int slurm_list_lost(const struct slurm_client *client, const char *nodes, struct buffer *lost,
                    struct pt_error *err)
{
    return list_nodes(client, "--nodes", nodes, "", is_lost, NULL, lost, err) < 0 ? -1 : 0;
}

/* "a&b" and "a|b" are understood. Any node may satisfy a constraint that is more involved. */
static bool has_features(const char *features, const char *constraint)
{
    bool needs_all = strchr(constraint, '|') == NULL;

    if (strpbrk(constraint, needs_all ? "[(*" : "[(*&,") != NULL)
        return true;

    while (*constraint != '\0') {
        size_t length = strcspn(constraint, "&,|");

        if (list_has(features, constraint, length) != needs_all)
            return !needs_all;
        constraint += length + (constraint[length] != '\0');
    }
    return needs_all;
}

static bool is_on_offer(const struct node *node, const void *context)
{
    const struct resources *wanted = context;

    /* With a tilde, it is switched off until a job wants it. */
    return (strcmp(node->state, "idle") == 0 || strcmp(node->state, "idle~") == 0) &&
           count_gpus(node->gres, wanted->gpu_type) >= wanted->gpus &&
           (wanted->constraint == NULL || has_features(node->features, wanted->constraint));
}

int slurm_count_idle(const struct slurm_client *client, const char *partition,
                     const struct resources *wanted, const char *excluded, struct pt_error *err)
{
    struct buffer ruled_out = {0};
    struct buffer names = {0};
    int count = 0;

    /* sinfo spells out a range, such as "n[1-4]". */
    if (strchr(excluded, '[') != NULL)
        count = list_nodes(client, "--nodes", excluded, "", is_any, NULL, &ruled_out, err);
    else
        buffer_print(&ruled_out, "%s", excluded);

    if (count >= 0)
        count = list_nodes(client, "--partition", partition, buffer_text(&ruled_out), is_on_offer,
                           wanted, &names, err);

    buffer_free(&ruled_out);
    buffer_free(&names);
    return count;
}
