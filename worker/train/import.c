#include "worker/train/import.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "ckpt/weights.h"
#include "worker/train/stored.h"

#define NAME_SIZE 1024
#define DIGITS "0123456789"

struct source {
    const struct import *import;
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
    source->import = import;
    source->weights = weights_open(import->path, err);
    return source->weights != NULL ? find_prefix(source, import, err) : -1;
}

int import_list_sources(const struct import *import, struct stage_sources *sources,
                        struct pt_error *err)
{
    if (input_is_stage(import->path))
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

static void spell_name(const struct source *source, const char *own, char name[NAME_SIZE])
{
    const char *start = source->import->respelling.own;

    snprintf(name, NAME_SIZE, "%.*s%s", source->prefix_size, source->prefix, own);
    if (start != NULL && text_starts_with(own, start) &&
        weights_find(source->weights, name) == NULL)
        snprintf(name, NAME_SIZE, "%.*s%s%s", source->prefix_size, source->prefix,
                 source->import->respelling.other, own + strlen(start));
}

/* The first BERT checkpoints still have TensorFlow's names for a norm's parameters. */
static void find_name(const struct source *source, const char *own, char name[NAME_SIZE])
{
    static const char *const endings[][2] = {{".weight", ".gamma"}, {".bias", ".beta"}};
    char old[NAME_SIZE];

    spell_name(source, own, name);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (!text_ends_with(name, endings[i][0]) || weights_find(source->weights, name) != NULL)
            continue;

        snprintf(old, sizeof old, "%.*s%s", (int)(strlen(name) - strlen(endings[i][0])), name,
                 endings[i][1]);
        if (weights_find(source->weights, old) != NULL)
            memcpy(name, old, sizeof old);
    }
}

static const char *own_name(const struct stored_tensor *tensor)
{
    return strchr(tensor->name, ':') + 1;
}

/* Returns whether the tensor is imported at all. */
static bool locate(const struct import *import, const struct stored_tensor *tensor,
                   struct foreign_tensor *foreign)
{
    *foreign = (struct foreign_tensor){.shape = tensor->shape};
    snprintf(foreign->name, sizeof foreign->name, "%s", own_name(tensor));
    return import->locate == NULL || import->locate(foreign);
}

/* Some elements of a matrix's transpose are a short run in each of its rows. No more is read. */
static int read_transposed(const struct weights *weights, const char *name,
                           const struct shape *shape, struct span elements, float *values,
                           struct pt_error *err)
{
    int64_t rows = shape->sizes[0];
    int64_t columns = shape->sizes[1];
    float *room = memory_allocate((size_t)columns, sizeof *room, err);
    int status = room != NULL ? 0 : -1;

    for (int64_t row = 0; row < rows && status == 0; row++) {
        int64_t first = divide_up(elements.first - row, rows);
        int64_t end = divide_up(elements.first + elements.count - row, rows);

        status = weights_read(weights, name, shape,
                              (struct span){row * columns + first, end - first}, room, err);
        for (int64_t column = first; column < end; column++)
            values[column * rows + row - elements.first] = room[column - first];
    }

    free(room);
    return status;
}

static int read_tensor(void *context, const struct stored_tensor *tensor, struct span elements,
                       float *values, struct pt_error *err)
{
    const struct source *source = context;
    struct foreign_tensor foreign;
    char name[NAME_SIZE];

    locate(source->import, tensor, &foreign);
    find_name(source, foreign.name, name);
    elements.first += foreign.first_element;
    return (foreign.is_transposed ? read_transposed : weights_read)(
        source->weights, name, &foreign.shape, elements, values, err);
}

static void keep_only_imported(struct stored_tensors *tensors, const struct import *import)
{
    struct foreign_tensor foreign;
    size_t kept = 0;

    for (size_t i = 0; i < tensors->count; i++) {
        const char *name = tensors->items[i].name;

        if (text_starts_with(name, import->file) && name[strlen(import->file)] == ':' &&
            locate(import, &tensors->items[i], &foreign))
            tensors->items[kept++] = tensors->items[i];
    }
    tensors->count = kept;
}

/* A parameter may be stored as several tensors. */
static bool covers(const struct stored_tensors *tensors, const struct parameter *parameter)
{
    int64_t elements = 0;

    for (size_t i = 0; i < tensors->count; i++)
        if (tensors->items[i].parameter == parameter)
            elements += shape_elements(&tensors->items[i].shape);
    return elements == shape_elements(&parameter->spec.shape);
}

int import_mark(const struct import *import, struct parameters *parameters, struct pt_error *err)
{
    struct stored_tensors tensors = {0};
    int status = stored_tensors_list(&tensors, parameters, NULL, err);

    if (status == 0) {
        keep_only_imported(&tensors, import);
        for (struct parameter *each = parameters->first; each != NULL; each = each->next)
            each->is_imported |= covers(&tensors, each);
    }

    free(tensors.items);
    return status;
}

static bool differ_only_in_numbers(const char *first, const char *second)
{
    for (;; first++, second++) {
        first += strspn(first, DIGITS);
        second += strspn(second, DIGITS);
        if (*first != *second || *first == '\0')
            return *first == *second;
    }
}

static bool is_of_surplus_layer(const struct import *import, const struct stored_tensors *tensors,
                                const char *name)
{
    bool has_sibling = false;

    for (size_t i = 0; i < tensors->count; i++) {
        struct foreign_tensor foreign;

        locate(import, &tensors->items[i], &foreign);
        if (strcmp(foreign.name, name) == 0)
            return false;
        has_sibling |= differ_only_in_numbers(foreign.name, name);
    }
    return has_sibling;
}

/* A deeper model's weights fit a shallower one of the same width, and some users mean them to. */
static void warn_of_surplus_layers(const struct source *source, const struct import *import,
                                   const struct stored_tensors *tensors, struct reporter *reporter)
{
    for (size_t i = 0; i < weights_count(source->weights); i++) {
        const char *name = weights_at(source->weights, i)->name;

        if (strncmp(name, source->prefix, (size_t)source->prefix_size) != 0 ||
            !is_of_surplus_layer(import, tensors, name + source->prefix_size))
            continue;

        reporter_warn(reporter,
                      "%s has more layers than the model's config.json says, so '%.200s' and its "
                      "like are left out",
                      import->path, name);
        return;
    }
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
        keep_only_imported(&tensors, import);
        status = stored_tensors_load(&tensors, read_tensor, &source, reporter, err);
    }
    if (status == 0 && parameters->rank == 0)
        warn_of_surplus_layers(&source, import, &tensors, reporter);

    free(tensors.items);
    weights_close(source.weights);
    return status;
}
