/* What other programs tell ptflow: Slurm, the hub, a user's command, and a model's config.json.
 * Each is read if the input has its file. */
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "orchestrator/launchers/slurm_output.h"
#include "orchestrator/launchers/slurm_queue.h"
#include "pipeline/stages/hub/remote.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"
#include "worker/command/progress_feed.h"
#include "worker/models/bert_shape.h"
#include "worker/models/gpt/shape.h"

#define COMMIT "0123456789abcdef0123456789abcdef01234567"

/* The content of the file at hand. */
static struct buffer answer;
static int pages_served;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
__typeof__(slurm_ask) __wrap_slurm_ask;
__typeof__(hub_client_ask) __wrap_hub_client_ask;
__typeof__(http_header) __wrap_http_header;
__typeof__(report_send) __wrap_report_send;
int __wrap_dprintf(int descriptor, const char *format, ...);

int __wrap_slurm_ask(const struct slurm_client *client, const char *const *arguments,
                     struct buffer *out, struct pt_error *err)
{
    (void)client;
    if (strcmp(arguments[0], "scancel") != 0)
        buffer_append(out, buffer_text(&answer), answer.size);
    return buffer_check(out, err);
}

/* The file's first line is the first page's Link header, and the rest is every page. */
int __wrap_hub_client_ask(struct hub_client *client, const char *path, struct http_request request,
                          enum hub_retry retry, struct pt_error *err)
{
    size_t link_size = strcspn(buffer_text(&answer), "\n");

    (void)client;
    (void)retry;
    expect_that(strstr(path, "/model/") != NULL, path);
    if (request.receive == NULL)
        return 0;

    pages_served++;
    return request.receive(request.context, 0, buffer_text(&answer) + link_size,
                           answer.size - link_size, err);
}

const char *__wrap_http_header(const struct http *http, const char *name)
{
    (void)http;
    if (strcmp(name, HUB_COMMIT_HEADER) == 0)
        return COMMIT;
    return pages_served == 1 ? buffer_text(&answer) : "";
}

int __wrap_report_send(int descriptor, const struct report *report, struct pt_error *err)
{
    struct buffer line = {0};
    struct report again;

    (void)descriptor;
    (void)err;
    report_format(&line, report);
    expect_that(line.size <= REPORT_LINE_BYTES, line.data);
    expect_that(report_parse(line.data, line.size - 1, &again), line.data);
    buffer_free(&line);
    return 0;
}

int __wrap_dprintf(int descriptor, const char *format, ...)
{
    (void)descriptor;
    (void)format;
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

static bool read_jobs(void)
{
    struct slurm_job job = {0};
    struct buffer ids = {0};
    struct pt_error err;
    bool is_found = slurm_find_job(NULL, "12", &job, &err) == 0;

    expect(job.left_s >= 0 && job.limit_s >= 0 && job.gpus_per_node >= 0 && job.node_count >= 0);
    expect_ok(slurm_list_named(NULL, "name", &ids, &err));
    expect_ok(slurm_find_new_job(NULL, "name", buffer_text(&ids), &job, &err));
    expect_ok(slurm_cancel_jobs(NULL, NULL, "*", &err));
    buffer_free(&ids);
    return is_found && slurm_job_is_alive(&job);
}

static bool read_nodes(void)
{
    struct resources wanted = {.gpus = 2, .gpu_type = "a100", .constraint = "fast&big"};
    struct buffer lost = {0};
    struct pt_error err;
    int idle = slurm_count_idle(NULL, "partition", &wanted, "n9", &err);

    expect_ok(idle);
    expect_ok(slurm_list_lost(NULL, "n[1-3]", &lost, &err));
    buffer_free(&lost);
    return idle > 0;
}

/* Any pipe has room for so much. */
static void pour(int descriptor)
{
    size_t size = answer.size < PIPE_BUF ? answer.size : PIPE_BUF;

    expect(write(descriptor, buffer_text(&answer), size) == (ssize_t)size);
}

static bool read_remarks(void)
{
    struct slurm_output output = {0};
    struct pt_error err;

    expect_ok(slurm_output_open(&output, 1, &err));
    pour(output.reports.ends[1]);
    pour(output.remarks.ends[1]);
    slurm_output_drain(&output);
    for (int i = 0; i < 2; i++) {
        close(output.reports.ends[i]);
        close(output.remarks.ends[i]);
    }

    expect(output.death.rank >= 0 && output.death.status >= 0);
    return output.death_is_told;
}

/* Each name becomes a file in the stage's output. */
static bool read_listing(void)
{
    static const struct hub_settings settings;
    struct hub_listing listing = {0};
    struct pt_error err;

    pages_served = 0;

    bool is_read = hub_remote_list(&(struct hub_client){.settings = &settings},
                                   &(struct hub_model){"model", "main"}, &listing, &err) == 0 ||
                   rejected(&err, "list of its files");

    for (size_t i = 0; i < hub_listing_count(&listing); i++)
        expect(strchr(hub_listing_at(&listing, i)->name, '/') == NULL);
    hub_listing_free(&listing);
    return is_read;
}

/* No mistake in a line fails the stage. */
static bool read_progress(void)
{
    struct stage_job job = {.output = WRITTEN};
    struct progress_feed feed;
    struct pt_error err;

    expect_ok(progress_feed_open(&feed, &job, &err));
    pour(feed.writing);
    expect_ok(progress_feed_finish(&feed, &err));
    expect(feed.step >= 0 && feed.steps >= 0);
    progress_feed_close(&feed);
    return !feed.has_warned;
}

static bool read_bert_config(void)
{
    struct bert_shape shape;
    struct bert_shape copy;
    struct pt_error err;

    if (bert_shape_load(&shape, GIVEN, &err) < 0)
        return rejected(&err, GIVEN "/config.json");

    expect(shape.width % shape.heads == 0);
    expect_ok(bert_shape_save(&shape, WRITTEN, &err));
    expect_ok(bert_shape_load(&copy, WRITTEN, &err));
    expect(copy.family == shape.family && copy.width == shape.width &&
           copy.positions == shape.positions && copy.norm_epsilon == shape.norm_epsilon);
    return true;
}

static bool read_gpt_config(void)
{
    struct gpt_shape shape;
    struct gpt_shape copy;
    struct pt_error err;

    if (gpt_shape_load(&shape, GIVEN, &err) < 0)
        return rejected(&err, GIVEN "/config.json");

    cJSON *config = gpt_shape_describe(&shape);

    expect(shape.sizes.width % shape.sizes.heads == 0);
    expect_ok(gpt_shape_read(&copy, config, &err));
    expect(copy.inner_width == shape.inner_width && copy.has_exact_gelu == shape.has_exact_gelu);
    cJSON_Delete(config);
    return true;
}

static bool run(void)
{
    static const struct {
        const char *path;
        bool (*read)(void);
    } readers[] = {
        {GIVEN "/squeue.txt", read_jobs},         {GIVEN "/sinfo.txt", read_nodes},
        {GIVEN "/srun.txt", read_remarks},        {GIVEN "/hub.txt", read_listing},
        {GIVEN "/progress.jsonl", read_progress}, {GIVEN "/config.json", read_bert_config},
        {GIVEN "/config.json", read_gpt_config},
    };
    bool is_taken = false;

    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (read_if_present(readers[i].path, &answer))
            is_taken |= readers[i].read();
        buffer_free(&answer);
    }
    return is_taken;
}

const struct target answers_target = {
    .name = "answers",
    .run = run,
    .borrowed_seeds = (const char *const[]){"tests/fixtures/encoders/*bert*/config.json",
                                            "tests/fixtures/gpt/model/config.json", NULL},
};
