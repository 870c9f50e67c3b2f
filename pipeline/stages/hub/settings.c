#include "pipeline/stages/hub/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "pipeline/stages/text/unicode.h"

#define PUBLIC_ENDPOINT "https://huggingface.co"
#define BLANKS " \t\r\n"

enum {
    DEFAULT_TIMEOUT_S = 10
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value != NULL && value[0] != '\0' ? value : NULL;
}

/* The name of the variable that counts, of two. */
static const char *either(const char *name, const char *other_name)
{
    return variable(name) != NULL ? name : other_name;
}

static bool is_on(const char *name)
{
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = variable(name);

    for (size_t i = 0; value != NULL && i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0)
            return true;
    }
    return false;
}

/* The path in a variable, or else `usual` below the hub's home. "" when there is no home. */
static int locate(char path[PATH_MAX], const char *name, const char *usual, struct pt_error *err)
{
    const struct {
        const char *start;
        const char *middle;
        const char *end;
    } places[] = {
        {variable(name), "", ""},
        {variable("HF_HOME"), "/", usual},
        {variable("XDG_CACHE_HOME"), "/huggingface/", usual},
        {variable("HOME"), "/.cache/huggingface/", usual},
    };
    const char *home = variable("HOME");

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *start = places[i].start;

        if (start == NULL)
            continue;
        if (home != NULL && (text_starts_with(start, "~/") || strcmp(start, "~") == 0))
            return path_format(path, err, "%s%s%s%s", home, start + 1, places[i].middle,
                               places[i].end);
        return path_format(path, err, "%s%s%s", start, places[i].middle, places[i].end);
    }

    path[0] = '\0';
    return 0;
}

static int read_endpoint(struct hub_settings *settings, struct pt_error *err)
{
    const char *chosen = variable("HF_ENDPOINT");
    const char *address = chosen != NULL ? chosen : PUBLIC_ENDPOINT;

    if (!text_starts_with(address, "https://") && !text_starts_with(address, "http://"))
        return pt_reject(err, "$HF_ENDPOINT must start with https:// or http://");

    const char *host = strchr(address, '/') + 2;
    const char *path = host + strcspn(host, "/");
    const char *password_end = memrchr(host, '@', (size_t)(path - host));
    const char *end = path + strlen(path);

    if (password_end != NULL)
        host = password_end + 1;
    if (host == path || end - address > PATH_MAX / 2)
        return pt_reject(err, "$HF_ENDPOINT must be an address such as " PUBLIC_ENDPOINT);
    while (end[-1] == '/')
        end--;

    snprintf(settings->endpoint, sizeof settings->endpoint, "%.*s", (int)(end - address), address);
    snprintf(settings->origin, sizeof settings->origin, "%.*s/", (int)(path - address), address);
    snprintf(settings->host, sizeof settings->host, "%.*s", (int)(path - host), host);
    return 0;
}

/* The token goes into a header, so it has to be one word of ASCII. */
static int keep_token(struct hub_settings *settings, const char *text, struct pt_error *err)
{
    size_t size = 0;

    if (text_starts_with(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    text += strspn(text, BLANKS);
    while (text[size] > ' ' && text[size] <= '~')
        size++;

    if (size >= sizeof settings->token || text[size + strspn(text + size, BLANKS)] != '\0')
        return pt_reject(err, "must hold the token alone, as plain text");

    snprintf(settings->token, sizeof settings->token, "%.*s", (int)size, text);
    return 0;
}

static int read_token(struct hub_settings *settings, struct pt_error *err)
{
    const char *name = either("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    struct buffer content = {0};
    char path[PATH_MAX];

    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return 0;
    if (variable(name) != NULL)
        return keep_token(settings, variable(name), err) < 0 ? pt_wrap(err, "$%s", name) : 0;

    if (locate(path, "HF_TOKEN_PATH", "token", err) < 0)
        return -1;
    if (path[0] == '\0' || !path_exists(path))
        return 0;

    int result = file_read(path, sizeof settings->token, &content, err);

    if (result == 0 && keep_token(settings, buffer_text(&content), err) < 0)
        result = pt_wrap(err, "%s", path);
    buffer_free(&content);
    return result;
}

static int read_timeout(const char *name, struct hub_timeout *timeout, struct pt_error *err)
{
    *timeout = (struct hub_timeout){.variable = name};
    if (variable(name) != NULL && !text_to_integer(variable(name), 0, INT64_MAX, &timeout->seconds))
        return pt_reject(err, "$%s must be a whole number of seconds, not '%s'", name,
                         variable(name));
    if (timeout->seconds == 0)
        timeout->seconds = DEFAULT_TIMEOUT_S;
    return 0;
}

static int read_certificates(struct hub_settings *settings, struct pt_error *err)
{
    const char *name = either("REQUESTS_CA_BUNDLE", either("CURL_CA_BUNDLE", "SSL_CERT_FILE"));
    const char *bundle = variable(name);

    settings->certificate_folder = variable("SSL_CERT_DIR");
    if (bundle == NULL)
        return 0;
    if (!path_exists(bundle))
        return pt_reject(err, "$%s: there is no %s; correct or unset it", name, bundle);

    if (path_is_folder(bundle))
        settings->certificate_folder = bundle;
    else
        settings->certificate_file = bundle;
    return 0;
}

int hub_settings_read(struct hub_settings *settings, struct pt_error *err)
{
    *settings = (struct hub_settings){
        .is_offline = is_on(either("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
        .plain_proxy = variable("http_proxy") == NULL ? variable("HTTP_PROXY") : NULL,
    };

    if (locate(settings->cache, either("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", err) < 0)
        return -1;
    if (settings->is_offline)
        return 0;

    if (read_endpoint(settings, err) < 0 || read_token(settings, err) < 0 ||
        read_timeout("HF_HUB_ETAG_TIMEOUT", &settings->answer_timeout, err) < 0 ||
        read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", &settings->download_timeout, err) < 0)
        return -1;
    return read_certificates(settings, err);
}
