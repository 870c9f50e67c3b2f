#include "pipeline/resources.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/record.h"

#define SITE_VERSION 1

static const struct option flag_option = {.type = OPTION_STRING};

#define FIELD(f) OPTION_FIELD(struct resources, f)
const struct option resources_options[] = {
    {FIELD(nodes), .type = OPTION_RANGE, .min = 1, .max = 65536,
     .help = "How many nodes to ask for. Without it, as many as the ranks need."},
    {FIELD(gpus), .type = OPTION_INTEGER, .min = 0, .max = RECORD_LIST_CAPACITY,
     .help = "GPUs on each node, with a rank for each; 0 keeps the stage on the CPU."},
    {FIELD(gpu_type), .type = OPTION_STRING, .help = "The site's name for a kind of GPU: a100."},
    {FIELD(cpus), .type = OPTION_INTEGER, .min = 1, .max = 4096,
     .help = "CPUs for each rank. Without it, as many as its threads; failing that, a rank that "
             "trains or evaluates on the CPU takes a whole node, and any other one CPU."},
    {FIELD(memory), .type = OPTION_STRING, .help = "Memory on each node, as Slurm writes it: 64G."},
    {FIELD(time), .type = OPTION_STRING,
     .help = "The time limit of each attempt, as Slurm writes it: 4:00:00."},
    {FIELD(partition), .type = OPTION_STRING, .help = "One partition, or several with commas."},
    {FIELD(account), .type = OPTION_STRING, .help = "The account to charge."},
    {FIELD(qos), .type = OPTION_STRING, .help = "The quality of service."},
    {FIELD(constraint), .type = OPTION_STRING, .help = "Features that the nodes must have."},
    {FIELD(flags), .type = OPTION_LIST, .element = &flag_option,
     .help = "Further flags for srun, each as --name or --name=value."},
    {0},
};

const struct option resources_site_options[] = {
    {.key = "version",
     .type = OPTION_INTEGER,
     .required = true,
     .min = 1,
     .max = SITE_VERSION,
     .help = "The version of the site file."},
    {.key = "description", .type = OPTION_STRING, .help = "Free text for the reader."},
    {.key = "all",
     .type = OPTION_OBJECT,
     .fields = resources_options,
     .help = "Resources for every stage."},
    {.key = "cpu",
     .type = OPTION_OBJECT,
     .fields = resources_options,
     .help = "Resources for stages on the CPU."},
    {.key = "gpu",
     .type = OPTION_OBJECT,
     .fields = resources_options,
     .help = "Resources for stages on GPUs. With gpus in it, training and evaluation take GPUs."},
    {0},
};

/* With one of these, the ranks would not be where ptflow counts them, or not be heard. */
static const struct {
    const char *name;
    const char *remedy;
} reserved_flags[] = {
    {"--nodes", "use resources.nodes"},
    {"--ntasks", "use ranks"},
    {"--ntasks-per-node", "use ranks and resources.nodes"},
    {"--ntasks-per-gpu", "every GPU gets one rank"},
    {"--cpus-per-task", "use resources.cpus"},
    {"--gpus", "use resources.gpus"},
    {"--gpus-per-node", "use resources.gpus"},
    {"--gpus-per-task", "use resources.gpus"},
    {"--job-name", "jobs are found by their names"},
    {"--output", "each rank has its log in the run's folder"},
    {"--error", "each rank has its log in the run's folder"},
    {"--label", "each rank has its log in the run's folder"},
    {"--unbuffered", "each rank has its log in the run's folder"},
    {"--pty", "each rank has its log in the run's folder"},
    {"--no-kill", "a lost node has to end the attempt"},
    {"--kill-on-bad-exit", "a failed rank has to end the attempt"},
    {"--jobid", "run ptflow inside that allocation"},
    {"--test-only", "use --dry-run"},
};

static int check_flag(const char *flag, struct pt_error *err)
{
    size_t length = strcspn(flag, "=");

    if (strncmp(flag, "--", 2) != 0 || length == 2 || strcspn(flag, " ") < length)
        return pt_reject(err, "flags: '%.100s' is not a long flag; write --name or --name=value",
                         flag);

    /* Slurm takes any start of a flag's name for the whole. */
    for (size_t i = 0; i < COUNT_OF(reserved_flags); i++)
        if (strncmp(reserved_flags[i].name, flag, length) == 0)
            return pt_reject(err, "flags: %s is for ptflow to decide; %s", reserved_flags[i].name,
                             reserved_flags[i].remedy);
    return 0;
}

int resources_check(const cJSON *resources, struct pt_error *err)
{
    const cJSON *flag;

    cJSON_ArrayForEach(flag, json_member(resources, "flags")) {
        if (check_flag(flag->valuestring, err) < 0)
            return -1;
    }
    return 0;
}

static int check_sections(const cJSON *site, struct pt_error *err)
{
    const cJSON *section;

    cJSON_ArrayForEach(section, site) {
        if (resources_check(section, err) < 0)
            return pt_reject(err, "%s.%s", section->string, err->text);
    }

    if (json_member(json_member(site, "cpu"), "gpus") != NULL)
        return pt_reject(err, "cpu.gpus: stages on the CPU hold no GPU; move it to \"gpu\"");
    return 0;
}

static cJSON *resolve_site(const cJSON *written, struct pt_error *err)
{
    static const struct option top = {.type = OPTION_OBJECT, .fields = resources_site_options};
    int64_t version = 0;

    if (!cJSON_IsObject(written)) {
        pt_reject(err, "a site file has to be an object, with a \"version\"");
        return NULL;
    }

    /* First, because what a newer version has added would look like misspellings. */
    if (json_get_integer(written, "version", 1, INT_MAX, &version, err) == 0 &&
        pt_check_version("ptflow site", version, SITE_VERSION, err) < 0)
        return NULL;
    return options_resolve(&top, written, "", err);
}

cJSON *resources_load_site(const char *path, struct pt_error *err)
{
    cJSON *written = json_load(path, err);

    if (written == NULL)
        return NULL;

    cJSON *site = resolve_site(written, err);

    cJSON_Delete(written);
    if (site != NULL && check_sections(site, err) == 0)
        return site;

    pt_wrap(err, "%s", path);
    cJSON_Delete(site);
    return NULL;
}

static void lay_over(cJSON *merged, const cJSON *layer)
{
    const cJSON *member;

    cJSON_ArrayForEach(member, layer) {
        cJSON *below = json_member(merged, member->string);

        if (cJSON_IsArray(below)) {
            for (const cJSON *flag = member->child; flag != NULL; flag = flag->next)
                cJSON_AddItemToArray(below, cJSON_Duplicate(flag, false));
        } else {
            cJSON_Delete(cJSON_DetachItemViaPointer(merged, below));
            cJSON_AddItemToObject(merged, member->string, cJSON_Duplicate(member, true));
        }
    }
}

cJSON *resources_merge(const cJSON *site, bool on_gpus, const cJSON *own, struct pt_error *err)
{
    cJSON *merged = cJSON_CreateObject();

    if (merged != NULL) {
        lay_over(merged, json_member(site, "all"));
        lay_over(merged, json_member(site, on_gpus ? "gpu" : "cpu"));
        lay_over(merged, own);
    }

    if (json_check_memory(err) == 0)
        return merged;
    cJSON_Delete(merged);
    return NULL;
}
