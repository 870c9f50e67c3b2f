#include "tests/pipeline/stages/mock_hub.h"

#include <arpa/inet.h>
#include <nettle/base16.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "tests/support/test.h"

enum {
    FILES_PER_PAGE = 4
};

struct port {
    int socket;
    char address[32];
};

static struct {
    struct port hub;
    struct port storage;
    struct port dead;
    pthread_t thread;
    pthread_mutex_t lock; /* over all that follows */
    const char *commit;
    struct mock_fault faults[8];
    size_t fault_count;
    char log[16384];
} mock = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct request {
    int socket;
    char method[8];
    char target[512];
    size_t first_byte;
    const char *commit;
    struct mock_fault fault; /* with no request if there is none */
};

static bool is_lfs(const char *name)
{
    return text_ends_with(name, ".safetensors") || text_ends_with(name, ".bin");
}

static bool read_file(const char *name, struct buffer *content)
{
    struct pt_error err;
    char path[PATH_MAX];

    return path_format(path, &err, "repository/%s", name) == 0 &&
           file_read(path, 1 << 24, content, &err) == 0;
}

const char *mock_hub_checksum(const char *name)
{
    static _Thread_local char text[2 * SHA256_DIGEST_SIZE + 1];
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct buffer content = {0};
    struct sha256_ctx sha256;
    struct sha1_ctx sha1;

    read_file(name, &content);
    if (is_lfs(name)) {
        sha256_init(&sha256);
        sha256_update(&sha256, content.size, (const uint8_t *)buffer_text(&content));
        sha256_digest(&sha256, SHA256_DIGEST_SIZE, digest);
    } else {
        snprintf(text, sizeof text, "blob %zu", content.size);
        sha1_init(&sha1);
        sha1_update(&sha1, strlen(text) + 1, (const uint8_t *)text);
        sha1_update(&sha1, content.size, (const uint8_t *)buffer_text(&content));
        sha1_digest(&sha1, SHA1_DIGEST_SIZE, digest);
    }

    memset(text, 0, sizeof text);
    base16_encode_update(text, is_lfs(name) ? SHA256_DIGEST_SIZE : SHA1_DIGEST_SIZE, digest);
    buffer_free(&content);
    return text;
}

/* Leaves the headers open. */
static void begin(const struct request *request, const char *status)
{
    dprintf(request->socket, "HTTP/1.1 %s\r\nConnection: close\r\n", status);
}

static void end_without_body(const struct request *request)
{
    dprintf(request->socket, "Content-Length: 0\r\n\r\n");
}

static void reply(const struct request *request, const char *status)
{
    begin(request, status);
    end_without_body(request);
}

static bool suffers(const struct request *request, enum mock_mischief mischief)
{
    return request->fault.request != NULL && request->fault.mischief == mischief;
}

static void send_body(const struct request *request, const char *data, size_t size)
{
    size_t sent = request->fault.bytes > 0 ? request->fault.bytes : size;
    char byte;

    if (!suffers(request, MOCK_CUT_UNSIZED))
        dprintf(request->socket, "Content-Length: %zu\r\n", size);
    dprintf(request->socket, "\r\n");
    if (strcmp(request->method, "HEAD") == 0)
        return;

    send(request->socket, data, sent, MSG_NOSIGNAL);
    if (suffers(request, MOCK_STALL))
        recv(request->socket, &byte, 1, 0);
    if (suffers(request, MOCK_TRICKLE)) {
        kill(getpid(), SIGUSR1);
        while (sent < size && send(request->socket, data + sent++, 1, MSG_NOSIGNAL) == 1)
            usleep(1000);
    }
}

static void send_file(const struct request *request, const char *name)
{
    size_t first = suffers(request, MOCK_WHOLE) ? 0 : request->first_byte;
    struct buffer content = {0};

    if (!read_file(name, &content)) {
        reply(request, "404 Not Found\r\nX-Error-Code: EntryNotFound");
        return;
    }
    if (suffers(request, MOCK_FLIP))
        content.data[content.size - 1] ^= 1;
    if (suffers(request, MOCK_SURPLUS))
        buffer_print(&content, "!");

    begin(request, first > 0 ? "206 Partial Content" : "200 OK");
    dprintf(request->socket, "x-repo-commit: %s\r\n", request->commit);
    if (first > 0)
        dprintf(request->socket, "Content-Range: bytes %zu-%zu/%zu\r\n", first, content.size - 1,
                content.size);
    send_body(request, content.data + first, content.size - first);
    buffer_free(&content);
}

struct page {
    long number;
    long files_seen;
    struct buffer text;
};

static int list_file(void *context, const char *name, struct pt_error *err)
{
    struct page *page = context;
    struct buffer content = {0};

    (void)err;
    if (page->files_seen++ / FILES_PER_PAGE != page->number)
        return 0;

    read_file(name, &content);
    buffer_print(&page->text, ",{\"type\":\"file\",\"path\":\"%s\",\"size\":%zu,", name,
                 content.size);
    if (is_lfs(name))
        buffer_print(&page->text, "\"oid\":\"%040d\",\"lfs\":{\"oid\":\"%s\",\"size\":%zu}}", 0,
                     mock_hub_checksum(name), content.size);
    else
        buffer_print(&page->text, "\"oid\":\"%s\"}", mock_hub_checksum(name));
    buffer_free(&content);
    return 0;
}

static void send_page(const struct request *request)
{
    const char *cursor = strstr(request->target, "?cursor=");
    struct page page = {.number = cursor != NULL ? strtol(strchr(cursor, '=') + 1, NULL, 10) : 0};
    struct pt_error err;

    buffer_print(&page.text, "[{\"type\":\"directory\",\"path\":\"onnx\"}");
    folder_visit("repository", list_file, &page, &err);
    buffer_print(&page.text, "]");

    begin(request, "200 OK");
    if (page.files_seen > (page.number + 1) * FILES_PER_PAGE)
        dprintf(request->socket, "Link: <%s/tree?cursor=%ld>; rel=\"next\"\r\n", mock.dead.address,
                page.number + 1);
    send_body(request, page.text.data, page.text.size);
    buffer_free(&page.text);
}

static void resolve(const struct request *request, const char *revision, const char *name)
{
    if (strcmp(revision, "main") != 0 && strcmp(revision, "refs%2Fpr%2F1") != 0 &&
        strcmp(revision, request->commit) != 0) {
        reply(request, "404 Not Found\r\nX-Error-Code: RevisionNotFound");
    } else if (is_lfs(name)) {
        begin(request, "302 Found");
        dprintf(request->socket, "Location: %s/storage/%s\r\n", mock.storage.address, name);
        end_without_body(request);
    } else {
        send_file(request, name);
    }
}

static void respond(const struct request *request)
{
    /* A proxy is given the whole address. */
    const char *target = request->target;
    const char *path = target[0] == '/' ? target : strchr(target + strlen("http://"), '/');
    const char *old_name = strstr(path, "/model/");
    char revision[128];
    char name[128];

    if (suffers(request, MOCK_REPLY)) {
        reply(request, request->fault.reply);
    } else if (sscanf(path, "/storage/%127s", name) == 1) {
        send_file(request, name);
    } else if (sscanf(path, "/owner/model/resolve/%127[^/]/%127s", revision, name) == 2) {
        resolve(request, revision, name);
    } else if (text_starts_with(path, "/api/models/owner/model/tree/")) {
        send_page(request);
    } else if (old_name != NULL) {
        begin(request, "307 Temporary Redirect");
        dprintf(request->socket, "Location: %.*s/owner%s\r\n", (int)(old_name - path), path,
                old_name);
        end_without_body(request);
    } else {
        reply(request, "401 Unauthorized\r\nX-Error-Message: Invalid username or password.");
    }
}

static void note(struct request *request, const char *token)
{
    pthread_mutex_lock(&mock.lock);

    size_t used = strlen(mock.log);

    snprintf(mock.log + used, sizeof mock.log - used, "%s %s from=%zu token=%s\n", request->method,
             request->target, request->first_byte, token);
    request->commit = mock.commit;

    for (size_t i = 0; i < mock.fault_count && request->fault.request == NULL; i++) {
        if (mock.faults[i].times > 0 && strstr(mock.log + used, mock.faults[i].request) != NULL) {
            mock.faults[i].times--;
            request->fault = mock.faults[i];
        }
    }
    pthread_mutex_unlock(&mock.lock);
}

static void serve_one(int socket)
{
    struct request request = {.socket = socket};
    char head[4096] = "";
    char token[128] = "-";

    for (size_t size = 0; strstr(head, "\r\n\r\n") == NULL; size = strlen(head)) {
        if (recv(socket, head + size, sizeof head - 1 - size, 0) <= 0)
            return;
    }

    const char *range = strstr(head, "\nRange: bytes=");
    const char *authorization = strstr(head, "\nAuthorization:");

    sscanf(head, "%7s %511s", request.method, request.target);
    if (range != NULL)
        request.first_byte = strtoul(strchr(range, '=') + 1, NULL, 10);
    if (authorization != NULL)
        sscanf(authorization, " Authorization: Bearer %127s", token);

    note(&request, token);
    respond(&request);
}

/* Until a port is shut down. */
static void *serve(void *unused)
{
    struct pollfd ports[] = {{mock.hub.socket, POLLIN, 0}, {mock.storage.socket, POLLIN, 0}};

    while (poll(ports, COUNT_OF(ports), -1) > 0) {
        int socket = accept(ports[ports[0].revents != 0 ? 0 : 1].fd, NULL, NULL);

        if (socket < 0)
            break;
        serve_one(socket);
        close(socket);
    }
    return unused;
}

static void bind_port(struct port *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;

    port->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(port->socket, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(port->socket, (struct sockaddr *)&address, &size), 0);
    snprintf(port->address, sizeof port->address, "http://127.0.0.1:%d", ntohs(address.sin_port));
}

static void replace_environment(void)
{
    static const char *const kept[] = {"PATH", "LD_LIBRARY_PATH"};
    struct buffer values[COUNT_OF(kept)] = {0};

    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        const char *value = getenv(kept[i]);

        buffer_print(&values[i], "%s", value != NULL ? value : "");
    }
    clearenv();
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        setenv(kept[i], buffer_text(&values[i]), 1);
        buffer_free(&values[i]);
    }

    setenv("HOME", "home", 1);
    setenv("HF_ENDPOINT", mock.hub.address, 1);
    setenv("all_proxy", mock.dead.address, 1);
    setenv("no_proxy", "127.0.0.1", 1);
}

void mock_hub_start(void)
{
    struct pt_error err;

    bind_port(&mock.hub);
    bind_port(&mock.storage);
    bind_port(&mock.dead);
    ck_assert_int_eq(listen(mock.hub.socket, 8), 0);
    ck_assert_int_eq(listen(mock.storage.socket, 8), 0);

    replace_environment();
    mock.fault_count = 0;
    mock_hub_move(MOCK_COMMIT);
    assert_ok(thread_start(&mock.thread, serve, NULL, "plays the hub", &err));
}

void mock_hub_stop(void)
{
    shutdown(mock.hub.socket, SHUT_RDWR);
    pthread_join(mock.thread, NULL);
    close(mock.hub.socket);
    close(mock.storage.socket);
    close(mock.dead.socket);

    for (size_t i = 0; i < mock.fault_count; i++)
        ck_assert_msg(mock.faults[i].times == 0, "the fault on '%s' did not land:\n%.1500s",
                      mock.faults[i].request, mock.log);
}

void mock_hub_plant(struct mock_fault fault)
{
    ck_assert_uint_lt(mock.fault_count, COUNT_OF(mock.faults));
    pthread_mutex_lock(&mock.lock);
    mock.faults[mock.fault_count++] = fault;
    pthread_mutex_unlock(&mock.lock);
}

void mock_hub_move(const char *commit)
{
    pthread_mutex_lock(&mock.lock);
    mock.commit = commit;
    mock.log[0] = '\0';
    pthread_mutex_unlock(&mock.lock);
}

const char *mock_hub_log(void)
{
    static char copy[sizeof mock.log];

    pthread_mutex_lock(&mock.lock);
    memcpy(copy, mock.log, sizeof copy);
    pthread_mutex_unlock(&mock.lock);
    return copy;
}

int mock_hub_count(const char *part_of_line)
{
    int count = 0;

    for (const char *at = mock_hub_log(); (at = strstr(at, part_of_line)) != NULL; at++)
        count++;
    return count;
}

const char *mock_hub_address(void)
{
    return mock.hub.address;
}

const char *mock_hub_dead_address(void)
{
    return mock.dead.address;
}
