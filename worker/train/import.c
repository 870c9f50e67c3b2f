#include "worker/train/import.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "ckpt/weights.h"
#include "worker/train/stored.h"

#define NAME_SIZE 1024

struct source {
    struct weights *weights;
    const char *prefix; /* not ended by a NUL */
    int prefix_size;
};

/* A model that was saved inside another has that one's name for it in front: "bert." */
static int find_prefix(struct source *source, const struct import *import, struct pt_error *err)
{
    const char *rival = NULL;

    for (size_t i = 0; i < weights_count(source->weights); i++) {
        const char *name = weights_at(source->weights, i)->name;

        if (!text_ends_with(name, import->landmark))
            continue;

        rival = source->prefix;
        source->prefix = name;
        source->prefix_size = (int)(strlen(name) - strlen(import->landmark));
        if (import->usual_prefix != NULL && text_starts_with(name, import->usual_prefix))
            return 0;
    }

    if (source->prefix == NULL)
        return pt_reject(err,
                         "%s: has no tensor whose name ends in '%s'; use weights with Hugging "
                         "Face's names, for a model of this kind",
                         import->path, import->landmark);
    if (rival != NULL)
        return pt_reject(err,
                         "%s: holds several models, with '%s' and with '%s'; save the one that you "
                         "want by itself",
                         import->path, rival, source->prefix);
    return 0;
}

static int open_source(struct source *source, const struct import *import, struct pt_error *err)
{
    source->weights = weights_open(import->path, err);
    return source->weights != NULL ? find_prefix(source, import, err) : -1;
}

int import_list_sources(const struct import *import, struct stage_sources *sources,
                        struct pt_error *err)
{
    if (import->path[0] == '@')
        return 0;

    struct source source = {0};
    int status = open_source(&source, import, err);

    for (size_t i = 0; status == 0 && i < weights_file_count(source.weights); i++) {
        char name[NAME_SIZE];

        snprintf(name, sizeof name, "file %zu of the weights for %s", i + 1, import->file);
        status = stage_sources_add_file(sources, name, weights_file_at(source.weights, i), err);
    }

    weights_close(source.weights);
    return status;
}

/* The first BERT checkpoints still have TensorFlow's names for a norm's parameters. */
static void find_name(const struct source *source, const char *own, char name[NAME_SIZE])
{
    static const char *const endings[][2] = {{".weight", ".gamma"}, {".bias", ".beta"}};
    char old[NAME_SIZE];

    snprintf(name, NAME_SIZE, "%.*s%s", source->prefix_size, source->prefix, own);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (!text_ends_with(name, endings[i][0]) || weights_find(source->weights, name) != NULL)
            continue;

        snprintf(old, sizeof old, "%.*s%s", (int)(strlen(name) - strlen(endings[i][0])), name,
                 endings[i][1]);
        if (weights_find(source->weights, old) != NULL)
            memcpy(name, old, sizeof old);
    }
}

static int read_tensor(void *context, const struct stored_tensor *tensor, struct span elements,
                       float *values, struct pt_error *err)
{
    const struct source *source = context;
    char name[NAME_SIZE];

    find_name(source, strchr(tensor->name, ':') + 1, name);
    return weights_read(source->weights, name, &tensor->shape, elements, values, err);
}

static void keep_only_file(struct stored_tensors *tensors, const char *file)
{
    size_t kept = 0;

    for (size_t i = 0; i < tensors->count; i++) {
        const char *name = tensors->items[i].name;

        if (text_starts_with(name, file) && name[strlen(file)] == ':')
            tensors->items[kept++] = tensors->items[i];
    }
    tensors->count = kept;
}

int import_load(const struct import *import, const struct parameters *parameters,
                struct reporter *reporter, struct pt_error *err)
{
    struct source source = {0};
    struct stored_tensors tensors = {0};
    int status = open_source(&source, import, err);

    if (status == 0)
        status = stored_tensors_list(&tensors, parameters, NULL, err);
    if (status == 0) {
        keep_only_file(&tensors, import->file);
        status = stored_tensors_load(&tensors, read_tensor, &source, reporter, err);
    }

    free(tensors.items);
    weights_close(source.weights);
    return status;
}
