#include "orchestrator/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "orchestrator/command_line.h"
#include "orchestrator/errand.h"
#include "orchestrator/line_cutter.h"

#define DISMISSAL_DEADLINE_S 1

struct child {
    struct children *children;
    struct child *next_idle;
    uv_process_t process;
    uv_pipe_t pipe;
    uv_timer_t deadline;
    int open_handles;
    int errands; /* our end of the socket, or -1 once it is to get no more */

    bool exited;
    int status;
    int signal;

    bool has_task;
    struct child_listener listener;
    int log;
    struct line_cutter lines;
};

/* A child that waits for an errand then exits. */
static void end_errands(struct child *child)
{
    if (child->errands >= 0)
        close(child->errands);
    child->errands = -1;
}

static void end_task(struct child *child)
{
    if (!child->has_task)
        return;

    child->has_task = false;
    close(child->log);
    child->listener.exited(child->listener.context, child->status, child->signal);
}

static void on_closed(uv_handle_t *handle)
{
    struct child *child = handle->data;

    if (--child->open_handles > 0)
        return;

    end_errands(child);
    end_task(child);
    free(child);
}

static void on_pipe_closed(uv_handle_t *pipe)
{
    struct child *child = pipe->data;
    struct children *children = child->children;

    if (children->is_closed || child->errands < 0 || !errand_is_wanted(child->errands)) {
        end_errands(child);
        on_closed(pipe);
        return;
    }

    /* First, as the listener may well have the next task. */
    child->open_handles--;
    child->next_idle = children->idle;
    children->idle = child;
    end_task(child);
}

static void leave_idlers(struct child *child)
{
    struct child **link = &child->children->idle;

    while (*link != NULL && *link != child)
        link = &(*link)->next_idle;
    if (*link != NULL)
        *link = child->next_idle;
}

static void on_exit_of_child(uv_process_t *process, int64_t status, int signal)
{
    struct child *child = process->data;

    child->exited = true;
    child->status = (int)status;
    child->signal = signal;
    end_errands(child);
    leave_idlers(child);

    /* A straggler would keep the pipe open, and could write over the next attempt's work. */
    uv_kill(-process->pid, SIGKILL);
    uv_close((uv_handle_t *)process, on_closed);
    uv_close((uv_handle_t *)&child->deadline, on_closed);
}

static void on_deadline(uv_timer_t *timer)
{
    struct child *child = timer->data;

    uv_kill(-child->process.pid, SIGKILL);
}

static void hear_line(void *context, const char *line, size_t size)
{
    struct child *child = context;
    struct report report;

    if (report_parse(line, size, &report))
        child->listener.report(child->listener.context, &report);
    else
        dprintf(child->log, "%.*s\n", (int)size, line);
}

static void offer_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *room)
{
    struct child *child = pipe->data;

    (void)suggested;
    room->base = line_cutter_room(&child->lines, &room->len);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *room)
{
    struct child *child = pipe->data;

    (void)room;
    if (size < 0) {
        uv_close((uv_handle_t *)pipe, on_pipe_closed);
        return;
    }

    line_cutter_take(&child->lines, (size_t)size, hear_line, child);
}

static uv_stdio_container_t pass_on(int descriptor)
{
    return (uv_stdio_container_t){descriptor < 0 ? UV_IGNORE : UV_INHERIT_FD, {.fd = descriptor}};
}

/* Returns libuv's code. The handles have to be closed either way. */
static int spawn(struct child *child, char **arguments, const struct errand *errand)
{
    int sockets[] = {-1, -1};

    /* Without one, the child merely cannot stay. */
    if (errand->folder != NULL)
        errand_create_socket(sockets);

    uv_stdio_container_t streams[] = {
        [STDIN_FILENO] = pass_on(-1),          [CHILD_REPORTS] = pass_on(errand->reports),
        [CHILD_LOG] = pass_on(errand->log),    [CHILD_LOCK] = pass_on(errand->lock),
        [CHILD_ERRANDS] = pass_on(sockets[1]),
    };
    uv_process_options_t options = {
        .exit_cb = on_exit_of_child,
        .file = arguments[0],
        .args = arguments,
        .flags = UV_PROCESS_DETACHED,
        .stdio_count = COUNT_OF(streams),
        .stdio = streams,
    };
    int code = uv_spawn(child->children->loop, &child->process, &options);

    uv_timer_init(child->children->loop, &child->deadline);
    child->process.data = child;
    child->deadline.data = child;
    child->open_handles = 2;

    child->errands = sockets[0];
    if (sockets[1] >= 0)
        close(sockets[1]);
    return code;
}

static struct child *start_new(struct children *children, const struct buffer *words,
                               const struct errand *errand, struct pt_error *err)
{
    char **arguments = command_line_split(words, err);
    struct child *child = arguments == NULL ? NULL : memory_allocate(1, sizeof *child, err);

    if (child == NULL) {
        free(arguments);
        return NULL;
    }

    child->children = children;

    int code = spawn(child, arguments, errand);

    free(arguments);
    if (code == 0)
        return child;

    pt_fail(err, "cannot start %s: %s", words->data, uv_strerror(code));
    uv_close((uv_handle_t *)&child->process, on_closed);
    uv_close((uv_handle_t *)&child->deadline, on_closed);
    return NULL;
}

static void dismiss(struct child *child)
{
    leave_idlers(child);
    child_kill(child, DISMISSAL_DEADLINE_S);
}

void children_dismiss_idle(struct children *children)
{
    while (children->idle != NULL)
        dismiss(children->idle);
}

void children_close(struct children *children)
{
    children->is_closed = true;
    children_dismiss_idle(children);
}

/* NULL if none takes it. */
static struct child *employ_idle(struct children *children, const struct errand *errand)
{
    while (errand->folder != NULL && children->idle != NULL) {
        struct child *child = children->idle;

        if (errand_send(child->errands, errand)) {
            leave_idlers(child);
            return child;
        }
        dismiss(child);
    }
    return NULL;
}

/* A true pipe, since libuv's sockets do not promise to keep the writes of several ranks apart.
 * Returns the end to read. */
static int open_streams(struct errand *errand, const char *log_path, struct pt_error *err)
{
    int ends[2];

    errand->log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (errand->log < 0)
        return pt_fail_errno(err, "%s", log_path);

    if (pipe2(ends, O_CLOEXEC) < 0) {
        pt_fail_errno(err, "cannot create a pipe for reports");
        close(errand->log);
        return -1;
    }

    errand->reports = ends[1];
    return ends[0];
}

static void listen_to(struct child *child, int reports)
{
    uv_pipe_init(child->children->loop, &child->pipe, false);
    uv_pipe_open(&child->pipe, reports);
    child->pipe.data = child;
    child->open_handles++;
    child->lines.size = 0;
    uv_read_start((uv_stream_t *)&child->pipe, offer_room, on_read);
}

struct child *child_start(struct children *children, const struct child_task *task,
                          struct pt_error *err)
{
    struct errand errand = {.folder = task->errand, .lock = task->lock};
    int reports = open_streams(&errand, task->log_path, err);

    if (reports < 0)
        return NULL;

    struct child *child = employ_idle(children, &errand);

    if (child == NULL)
        child = start_new(children, task->words, &errand, err);

    close(errand.reports);
    if (child == NULL) {
        close(reports);
        close(errand.log);
        return NULL;
    }

    child->has_task = true;
    child->listener = task->listener;
    child->log = errand.log;
    listen_to(child, reports);
    return child;
}

/* It gets no other task, on which a signal that came late would act. */
static void signal_child(struct child *child, int number)
{
    end_errands(child);
    uv_process_kill(&child->process, number);
}

void child_ask_to_leave(struct child *child)
{
    if (!child->exited)
        signal_child(child, SIGUSR1);
}

void child_kill(struct child *child, int deadline_s)
{
    if (child->exited)
        return;

    signal_child(child, SIGHUP);
    uv_timer_start(&child->deadline, on_deadline, (uint64_t)deadline_s * 1000, 0);
}
