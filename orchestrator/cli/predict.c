#include "worker/predict.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "orchestrator/cli/command.h"
#include "orchestrator/cli/find_model.h"
#include "worker/train/precision.h"

#define DEFAULT_TOP 5
#define MOST_THREADS 1024
#define MOST_FILES_AT_ONCE 64

enum {
    FLAG_TOP,
    FLAG_DEVICE,
    FLAG_PRECISION,
    FLAG_THREADS,
};

static const char *const devices[] = {"auto", "cpu", "cuda", NULL};

/* Says nothing unless a GPU that is there goes unused, since this may run once for each query. */
static int choose_gpu(const char *device, const struct product *product, int *gpu,
                      struct pt_error *err)
{
    struct buffer news = {0};

    *gpu = strcmp(device, "cpu") != 0 && product->count_gpus(err) > 0 ? 0 : -1;
    if (*gpu == 0 || strcmp(device, "cpu") == 0)
        return 0;
    if (strcmp(device, "cuda") == 0)
        return pt_reject(err, "--device cuda: %s", err->text);

    if (!text_starts_with(err->text, "no GPU"))
        buffer_print(&news, "device: cpu, as no GPU can be used: %s\n", err->text);
    command_tell(&news);
    return 0;
}

static int refuse_write(struct pt_error *err)
{
    return pt_give_up(err, "cannot write to standard output: %s", strerror(errno));
}

/* Returns 1, 0 when the reader has gone away, or -1. */
static int send_answers(const struct buffer *answers, struct pt_error *err)
{
    /* A parent with an event loop may hand down a pipe that does not block. */
    struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};

    for (size_t sent = 0; sent < answers->size;) {
        ssize_t size = write(STDOUT_FILENO, answers->data + sent, answers->size - sent);

        if (size >= 0)
            sent += (size_t)size;
        else if (errno == EPIPE)
            return 0;
        else if (errno == EAGAIN)
            poll(&output, 1, -1);
        else if (errno != EINTR)
            return refuse_write(err);
    }
    return 1;
}

/* Returns as send_answers does, and so do the answer functions that follow. */
static int answer_all(struct predicting *predicting, struct lines *lines, struct pt_error *err)
{
    struct buffer answers = {0};
    int status = 1;
    int sent = 1;

    while (status > 0 && sent > 0) {
        buffer_truncate(&answers, 0);
        status = predict_next(predicting, lines, &answers, err);
        sent = send_answers(&answers, err);
    }

    buffer_free(&answers);
    return sent > 0 && status < 0 ? -1 : sent;
}

static void greet(int input)
{
    struct buffer greeting = {0};

    if (isatty(input))
        buffer_print(&greeting, "Type a line to get its prediction. Ctrl-D ends.\n");
    command_tell(&greeting);
}

static int answer_input(struct predicting *predicting, int input, const char *name,
                        struct pt_error *err)
{
    greet(input);

    struct lines *lines = lines_open_descriptor(input, name, err);
    int status = lines != NULL ? answer_all(predicting, lines, err) : -1;

    lines_close(lines);
    return status;
}

/* Unlike a stage's input, it may be a pipe. */
static int answer_lines(struct predicting *predicting, const char *path, struct pt_error *err)
{
    if (path_is_folder(path))
        return pt_reject(err, "%s: is a folder; name a file of lines", path);

    int input = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (input < 0)
        return pt_reject(err, "%s: %s; name a file of lines, or send them to standard input", path,
                         strerror(errno));

    int status = answer_input(predicting, input, path, err);

    close(input);
    return status;
}

/* For a model that takes files: whether this one holds their names. It cannot take a pipe. */
static bool is_list(const char *path)
{
    static const char *const endings[] = {".txt", ".txt.gz"};
    size_t length = strlen(path);
    struct stat facts;

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);

        if (length >= size && strcasecmp(path + length - size, endings[i]) == 0)
            return true;
    }
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

/* The operands that are still to be answered. */
struct files {
    const char *const *names;
    int64_t count;
};

static bool is_standard_input(const char *name)
{
    return strcmp(name, "-") == 0;
}

/* How many of the first files the model takes as they are, up to more than any batch has. */
static int64_t count_own_files(const struct predicting *predicting, const struct files *files)
{
    int64_t most = predict_takes_files(predicting) ? smaller(files->count, MOST_FILES_AT_ONCE) : 0;
    int64_t count = 0;

    while (count < most && !is_standard_input(files->names[count]) && !is_list(files->names[count]))
        count++;
    return count;
}

static int answer_own_files(struct predicting *predicting, struct files *files, int64_t count,
                            struct pt_error *err)
{
    struct buffer answers = {0};
    int64_t taken = predict_some(predicting, files->names, count, &answers, err);
    int sent = send_answers(&answers, err);

    buffer_free(&answers);
    if (sent <= 0 || taken < 0)
        return sent <= 0 ? sent : -1;

    files->names += taken;
    files->count -= taken;
    return 1;
}

/* Takes at least one of the files. */
static int answer_next(struct predicting *predicting, struct files *files, struct pt_error *err)
{
    int64_t own = count_own_files(predicting, files);
    const char *name = files->names[0];

    if (own > 0)
        return answer_own_files(predicting, files, own, err);

    files->names++;
    files->count--;
    if (is_standard_input(name))
        return answer_input(predicting, STDIN_FILENO, "standard input", err);
    return answer_lines(predicting, name, err);
}

static struct files files_of(const struct arguments *arguments)
{
    static const char *const standard_input[] = {"-"};
    struct files given = {
        .names = (const char *const *)arguments->repeated.data,
        .count = (int64_t)(arguments->repeated.size / sizeof *given.names),
    };

    return given.count > 0 ? given : (struct files){standard_input, 1};
}

static int predict(const struct predict_settings *settings, struct files files,
                   struct pt_error *err)
{
    struct predicting *predicting = predict_open(settings, err);

    if (predicting == NULL)
        return -1;

    signal(SIGPIPE, SIG_IGN);

    int status = 1;

    while (status > 0 && files.count > 0)
        status = answer_next(predicting, &files, err);

    predict_close(predicting);
    if (status < 0)
        return -1;
    return file_publish(STDOUT_FILENO) < 0 ? refuse_write(err) : 0;
}

static int run_predict(const struct arguments *arguments, const struct product *product,
                       struct pt_error *err)
{
    char folder[PATH_MAX];
    struct predict_settings settings = {
        .folder = folder,
        .precision = arguments_text(arguments, FLAG_PRECISION, "auto"),
        .top = DEFAULT_TOP,
        .threads = machine_cores(),
    };

    if (arguments_integer(arguments, FLAG_TOP, 1, INT_MAX, &settings.top, err) < 0 ||
        arguments_integer(arguments, FLAG_THREADS, 1, MOST_THREADS, &settings.threads, err) < 0 ||
        find_model(folder, arguments->operands[0], err) < 0 ||
        choose_gpu(arguments_text(arguments, FLAG_DEVICE, "auto"), product, &settings.gpu, err) < 0)
        return -1;

    return predict(&settings, files_of(arguments), err);
}

const struct command predict_command = {
    .name = "predict",
    .operands = {"RUN", "[FILE]..."},
    .summary = "Answer lines of text, or videos, with a trained model.",
    .details =
        "RUN is a run, a train stage's folder or a model's folder. Each line of each FILE, or\n"
        "of standard input, gets one line of JSON as soon as it has come, best label first:\n\n"
        "  {\"ids\":[7,2],\"labels\":[\"editor\",\"x11\"],\"scores\":[3.25,-0.5]}\n\n"
        "A score is a logit; the label's probability is 1 / (1 + exp(-score)).\n\n"
        "For video_gpt a line names a video file, as a FILE does unless it is a pipe or ends in\n"
        ".txt or .txt.gz:\n\n"
        "  {\"clip\":\"a.mp4\",\"caption\":\"a dog runs\"}",
    .flags =
        {
            [FLAG_TOP] = {"--top", "K", .help = "labels for each line, instead of 5"},
            [FLAG_DEVICE] = {"--device", .choices = devices,
                             .help = "auto takes the first GPU, if there is one"},
            [FLAG_PRECISION] = {"--precision", .choices = precision_names,
                                .help = "as for evaluate"},
            [FLAG_THREADS] = {"--threads", "N", .help = "on the CPU, instead of one for each core"},
        },
    .run = run_predict,
};
