#include "ckpt/weights_foreign.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "ckpt/weights.h"

#define PICKLE_REASON "which ptflow never opens, since a pickle can run code"

/* Takes the file to write, then the pickles. weights_only keeps those from running code, and recent
 * torch refuses a bare pickle under it. The clone parts tied tensors, which safetensors refuses. */
#define CONVERSION                                                                                 \
    "(if torch refuses, and you trust the file to run code, put False for True): "                 \
    "python -c 'import sys, torch, safetensors.torch as s; "                                       \
    "parts = [torch.load(f, \"cpu\", weights_only=True) for f in sys.argv[2:]]; "                  \
    "s.save_file({k: v.contiguous().clone() for p in parts "                                       \
    "for k, v in p.get(\"state_dict\", p.get(\"model_state_dict\", p)).items()}, "                 \
    "sys.argv[1], {\"format\": \"pt\"})'"

/* The name goes in quotes, and after "./", so that a shell takes none of it for anything else. */
static int refuse_pickle(const char *path, struct pt_error *err)
{
    struct buffer quoted = {0};

    for (const char *letter = path_name(path); *letter != '\0'; letter++) {
        if (*letter == '\'')
            buffer_print(&quoted, "'\\''");
        else
            buffer_append(&quoted, letter, 1);
    }

    pt_reject(err,
              "%s: is a pickle file, " PICKLE_REASON ". Run this in its folder, and use the "
              "result in its place " CONVERSION " converted.safetensors './%s'",
              path, buffer_text(&quoted));
    buffer_free(&quoted);
    return -1;
}

/* torch.save writes a zip archive, and before 1.6 a bare pickle, which starts with its protocol. */
static bool is_pickle(const char *start)
{
    return text_starts_with(start, "PK\3\4") ||
           (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5);
}

int weights_refuse_foreign_file(const char *path, struct pt_error *err)
{
    char start[64] = {0};
    int64_t size;
    int descriptor = file_open(path, &size, err);

    if (descriptor < 0)
        return -1;

    int result =
        file_read_at(descriptor, path, start, (size_t)smaller(size, sizeof start - 1), 0, err);

    close(descriptor);
    /* The length that starts a safetensors file may look like anything, but JSON follows it. */
    if (result < 0 || start[sizeof(uint64_t)] == '{')
        return result;

    if (size == 0)
        return pt_reject(err, "%s: is empty; fetch or make it again", path);
    if (is_pickle(start))
        return refuse_pickle(path, err);
    if (text_starts_with(start, "version ") && strstr(start, "git-lfs") != NULL)
        return pt_reject(err,
                         "%s: is a Git LFS pointer, not the weights; run `git lfs pull` in its "
                         "folder, or fetch the model with a 'pretrained' stage",
                         path);
    if (text_starts_with(start, "\x1f\x8b"))
        return pt_reject(err, "%s: is compressed with gzip; unpack it", path);
    if (start[0] == '<' && strlen(start) >= sizeof(uint64_t))
        return pt_reject(err, "%s: is a web page, not the weights; download the file itself", path);
    return 0;
}

/* The first name of each kind in a folder, or "". */
struct contents {
    char safetensors[NAME_MAX + 1];
    char standard_pickle[NAME_MAX + 1];
    char other_pickle[NAME_MAX + 1];
};

static int note_name(void *context, const char *name, struct pt_error *err)
{
    struct contents *contents = context;
    char *kind = NULL;

    (void)err;
    if (text_ends_with(name, ".safetensors"))
        kind = contents->safetensors;
    else if (text_starts_with(name, "pytorch_model") && text_ends_with(name, ".bin"))
        kind = contents->standard_pickle;
    else if (text_ends_with(name, ".pt") || text_ends_with(name, ".pth") ||
             text_ends_with(name, ".ckpt"))
        kind = contents->other_pickle;

    if (kind != NULL && kind[0] == '\0' && name[0] != '.')
        snprintf(kind, NAME_MAX + 1, "%s", name);
    return 0;
}

int weights_refuse_folder(const char *folder, struct pt_error *err)
{
    struct contents contents = {0};
    char path[PATH_MAX];

    if (folder_visit(folder, note_name, &contents, err) < 0)
        return -1;

    if (contents.standard_pickle[0] != '\0')
        return pt_reject(err,
                         "%s: has its weights only in the pickle file %s, " PICKLE_REASON
                         ". Run this in that folder " CONVERSION " " WEIGHTS_FILE
                         " pytorch_model*.bin",
                         folder, contents.standard_pickle);
    if (contents.safetensors[0] != '\0')
        return pt_reject(err,
                         "%s: has neither " WEIGHTS_FILE " nor " WEIGHTS_INDEX_FILE
                         "; if %s holds all the weights, rename it to the first, and if it is a "
                         "shard, fetch the second",
                         folder, contents.safetensors);
    if (contents.other_pickle[0] != '\0') {
        if (path_format(path, err, "%s/%s", folder, contents.other_pickle) < 0 ||
            weights_refuse_foreign_file(path, err) < 0)
            return -1;
    }
    return pt_reject(err,
                     "%s: has neither " WEIGHTS_FILE " nor " WEIGHTS_INDEX_FILE
                     "; name the folder that holds the model's config.json and weights",
                     folder);
}
