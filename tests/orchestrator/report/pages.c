#include "tests/orchestrator/report/pages.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "orchestrator/report/page.h"
#include "tests/support/test.h"

static struct {
    char path[PATH_MAX];
    double now_s;
    int attempt;
    int ranks;
} scribe;

void log_event(struct event event)
{
    struct buffer line = {0};
    FILE *file = fopen(scribe.path, "ae");

    event.time_s = ++scribe.now_s;
    record_print(&line, event_fields, &event);
    ck_assert(file != NULL && fputs(buffer_text(&line), file) >= 0 && fclose(file) == 0);
    buffer_free(&line);
}

void log_submit(const char *run, int stages)
{
    struct pt_error err;

    assert_ok(folder_create_unsynced(run, &err));
    assert_ok(path_format(scribe.path, &err, "%s/events.jsonl", run));
    log_event((struct event){
        .type = EVENT_SUBMITTED,
        .run = {.version = EVENT_LOG_VERSION, .pid = 1, .cores = 8, .stages = stages},
    });
}

void log_plan(const char *stage, struct stage_facts plan)
{
    struct event event = event_of(EVENT_PLANNED, stage);

    event.plan = plan;
    event.plan.ranks = plan.ranks > 0 ? plan.ranks : 1;
    if (plan.key[0] == '\0')
        snprintf(event.plan.key, sizeof event.plan.key, "%s", stage);
    log_event(event);
}

void log_report(const char *stage, struct report report)
{
    struct event event = event_of(EVENT_REPORT, stage);

    event.report = report;
    event.report.attempt = scribe.attempt;
    log_event(event);
}

void log_start(const char *stage, int attempt, int ranks)
{
    scribe.attempt = attempt;
    scribe.ranks = ranks;

    /* Either is passed over by a stage that is launched already. */
    log_event(event_of(EVENT_LOCKED, stage));
    log_event(event_of(EVENT_LAUNCHED, stage));
    for (int i = 0; i < ranks; i++)
        log_report(stage,
                   (struct report){.kind = REPORT_STARTED, .rank = i, .ranks = ranks, .pid = 2});
}

void log_end(const char *stage, enum report_kind kind, const char *text)
{
    struct report report = {.kind = kind};

    snprintf(report.text, sizeof report.text, "%s", text);
    for (; report.rank < scribe.ranks; report.rank++)
        log_report(stage, report);

    log_event(event_of(EVENT_EXITED, stage));
    if (kind == REPORT_DONE)
        log_event(event_of(EVENT_FINISHED, stage));
}

void log_success(const char *run, const char *stage)
{
    log_submit(run, 1);
    log_plan(stage, (struct stage_facts){.verdict = PLAN_RUN});
    log_start(stage, 1, 1);
    log_end(stage, REPORT_DONE, "");
}

int count_in(const char *text, const char *part)
{
    int count = 0;

    for (; (text = strstr(text, part)) != NULL; text++)
        count++;
    return count;
}

char *skeleton_of(const char *page)
{
    struct buffer skeleton = {0};
    bool is_in_tag = false;
    char quote = 0;

    for (; *page != '\0'; page++) {
        if (quote != 0) {
            if (*page == quote)
                quote = 0;
        } else if (is_in_tag && (*page == '\'' || *page == '"')) {
            quote = *page;
        } else if (is_in_tag || *page == '<') {
            buffer_append(&skeleton, page, 1);
            is_in_tag = *page != '>';
        }
    }
    ck_assert_ptr_nonnull(skeleton.data);
    return skeleton.data;
}

static bool is_void(const char *tag, size_t size)
{
    return tag[size - 1] == '/' || text_starts_with(tag, "!") || text_starts_with(tag, "meta") ||
           text_starts_with(tag, "img");
}

static void assert_balanced(const char *skeleton)
{
    const char *open[32];
    int depth = 0;

    for (const char *tag = skeleton; *tag++ == '<'; tag += strcspn(tag, ">") + 1) {
        if (*tag == '/') {
            if (depth == 0 || strncmp(open[--depth], tag + 1, strcspn(tag + 1, ">")) != 0)
                ck_abort_msg("<%.40s closes nothing", tag);
        } else if (!is_void(tag, strcspn(tag, ">")) && depth < 32) {
            open[depth++] = tag;
        }
    }
    ck_assert_int_eq(depth, 0);
}

const char *page_of(const char *run, const char *other)
{
    static struct buffer page;
    const char *const runs[] = {run, other};
    struct pt_error err;

    buffer_truncate(&page, 0);
    assert_ok(page_print(&page, runs, other != NULL ? 2 : 1, &err));
    ck_assert_uint_eq(encoding_valid_prefix(page.data, page.size), page.size);
    assert_lacks(page.data, "nan%");
    assert_lacks(page.data, "inf%");

    char *skeleton = skeleton_of(page.data);

    assert_balanced(skeleton);
    free(skeleton);
    return page.data;
}
