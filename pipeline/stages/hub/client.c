#include "pipeline/stages/hub/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/number.h"
#include "base/text.h"
#include "pipeline/stages/hub/listing.h"

enum {
    MOST_REDIRECTS = 10,
    MOST_TRIES = 8, /* in a row that bring no new byte; their pauses add up to half a minute */
    MOST_TRIES_UNANSWERED = 3, /* when there may simply be no network */
    FIRST_PAUSE_MS = 250,
    LONGEST_PAUSE_S = 600,
    PAUSE_SLICE_MS = 50,
};

static bool is_final(const struct hub_client *client, const struct http_request *request,
                     const struct http_response *response)
{
    return response->redirect == NULL ||
           (request->receive == NULL && http_header(client->http, HUB_COMMIT_HEADER)[0] != '\0');
}

/* libcurl could follow redirects, but where it then sends the token depends on its version. */
static int follow(struct hub_client *client, const char *path, const struct http_request *request,
                  struct http_response *response, struct pt_error *err)
{
    const char *host = client->settings->host;
    struct buffer url = {0};
    int outcome;

    buffer_print(&url, "%s%s", client->settings->endpoint, path);
    for (int redirects = 0;; redirects++) {
        outcome = buffer_check(&url, err);
        if (outcome == 0)
            outcome = http_send(client->http, url.data, request, response, err);
        client->was_answered |= response->status != 0;
        if (outcome != HTTP_ANSWERED || is_final(client, request, response))
            break;

        if (redirects == MOST_REDIRECTS)
            outcome = pt_give_up(err, "%s redirects without end; check $HF_ENDPOINT", host);
        else if (!text_starts_with(response->redirect, "https://") &&
                 !(text_starts_with(response->redirect, "http://") &&
                   text_starts_with(url.data, "http://")))
            outcome = pt_give_up(err, "%s redirects to an address that is not https", host);
        if (outcome < 0)
            break;

        buffer_truncate(&url, 0);
        buffer_print(&url, "%s", response->redirect);
    }

    buffer_free(&url);
    return outcome;
}

static int explain_refusal(const struct hub_client *client, long status, struct pt_error *err)
{
    const char *host = client->settings->host;
    const char *code = http_header(client->http, "X-Error-Code");
    const char *message = http_header(client->http, "X-Error-Message");
    const char *access = client->settings->token[0] != '\0'
                             ? "check that your token is valid and may read it"
                             : "set $HF_TOKEN or run `hf auth login`";

    if (strcmp(code, "GatedRepo") == 0)
        return pt_reject(err, "is gated; accept its terms on its page at %s, then %s", host,
                         access);
    if (strcmp(code, "RevisionNotFound") == 0)
        return pt_reject(err, "has no such branch, tag or commit at %s; correct 'revision'", host);
    if (strcmp(code, "EntryNotFound") == 0)
        return pt_reject(err, "has no " HUB_CONFIG_FILE " at %s, so it is not a transformers model",
                         host);
    if (strcmp(code, "RepoNotFound") == 0 || status == 401 || status == 403 || status == 404)
        return pt_reject(err,
                         "is unknown to %s, or private (HTTP %ld%s%.200s); check the name and "
                         "revision, and for a private model %s",
                         host, status, message[0] != '\0' ? ": " : "", message, access);
    return pt_give_up(err, "%s answers HTTP %ld%s%.200s; check $HF_ENDPOINT and the proxy", host,
                      status, message[0] != '\0' ? ": " : "", message);
}

/* As http_send, but only success counts as an answer. */
static int try_once(struct hub_client *client, const char *path, const struct http_request *request,
                    struct http_response *response, struct pt_error *err)
{
    int outcome = follow(client, path, request, response, err);
    long status = response->status;

    if (outcome != HTTP_ANSWERED || status == 200 || status == 206 || response->redirect != NULL)
        return outcome;
    if (status != 408 && status != 429 && status < 500)
        return explain_refusal(client, status, err);

    pt_fail(err, "it answers HTTP %ld, %s", status,
            status == 429 ? "too many requests" : "a fault on its side");
    return HTTP_BROKEN;
}

/* What the response asks for, in "Retry-After: 30" or "RateLimit: "api";r=0;t=30", or else twice
 * the pause before. */
static int64_t choose_pause_ms(const struct http *http, int failures)
{
    const char *limit = strstr(http_header(http, "RateLimit"), ";r=0;t=");
    char digits[16] = "";
    int64_t seconds;

    if (limit == NULL || sscanf(limit, ";r=0;t=%15[0-9]", digits) != 1)
        snprintf(digits, sizeof digits, "%s", http_header(http, "Retry-After"));
    if (text_to_integer(digits, 0, INT64_MAX, &seconds))
        return 1000 * smaller(seconds, LONGEST_PAUSE_S);
    return failures > 0 ? FIRST_PAUSE_MS << (failures - 1) : 0;
}

/* The seconds count as progress, so that a long pause is not taken for a hang. */
static int pause_for(struct reporter *reporter, int64_t pause_ms, struct pt_error *err)
{
    for (int64_t waited_ms = 0; waited_ms < pause_ms; waited_ms += PAUSE_SLICE_MS) {
        if (reporter_asked_to_leave(reporter))
            return pt_fail(err, "asked to leave");

        reporter_progress(reporter, waited_ms / 1000, divide_up(pause_ms, 1000), "seconds");
        usleep(PAUSE_SLICE_MS * 1000);
    }
    return 0;
}

static int give_up(const struct hub_client *client, struct pt_error *err)
{
    struct pt_error last = *err;

    if (client->was_answered)
        return pt_give_up(err, "%s failed %d times in a row: %.500s; submit again later",
                          client->settings->host, MOST_TRIES, last.text);
    return pt_give_up(err, "cannot reach %s: %.500s; check the network and $HTTPS_PROXY",
                      client->settings->host, last.text);
}

int hub_client_ask(struct hub_client *client, const char *path, struct http_request request,
                   enum hub_retry retry, struct pt_error *err)
{
    for (int failures = 0;;) {
        struct http_response response = {0};
        int outcome = try_once(client, path, &request, &response, err);

        if (outcome != HTTP_BROKEN)
            return outcome;

        if (retry == HUB_RESUME && response.end > request.first_byte) {
            request.first_byte = response.end;
            failures = 0;
        } else if (++failures >= (client->was_answered ? MOST_TRIES : MOST_TRIES_UNANSWERED)) {
            return give_up(client, err);
        }

        int64_t pause_ms = choose_pause_ms(client->http, failures);

        if (pause_ms >= 2000)
            reporter_warn(client->reporter, "%s: %.300s; trying again in %" PRId64 " s",
                          client->settings->host, err->text, pause_ms / 1000);
        if (pause_for(client->reporter, pause_ms, err) < 0)
            return -1;
    }
}
