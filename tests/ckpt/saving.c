#include "tests/ckpt/saving.h"

#include <stdlib.h>

#include "base/memory.h"
#include "ckpt/manifest.h"
#include "tests/support/test.h"

const struct sample_tensor small_tensor = {"encoder/model:bias", {1, {2}}};
const struct sample_tensor large_tensor = {"classifier:weight", {2, {CHUNK_ELEMENTS + 5, 3}}};

static float value_of(int64_t element, int64_t step)
{
    return (float)(element + 1000 * step);
}

struct span all_of(const struct sample_tensor *tensor)
{
    return (struct span){0, shape_elements(&tensor->shape)};
}

struct ckpt_writer *create_writer(int attempt, int rank, int64_t keep)
{
    struct ckpt_writer_settings settings = {
        .output = ".", .attempt = attempt, .rank = rank, .keep = keep};
    struct pt_error err;
    struct ckpt_writer *writer = ckpt_writer_create(&settings, &err);

    assert_made(writer);
    return writer;
}

float *add_elements(struct ckpt_writer *writer, const struct sample_tensor *tensor,
                    struct span elements, int64_t step)
{
    struct pt_error err;
    float *room = ckpt_writer_add(writer, tensor->name, &tensor->shape, elements, &err);

    assert_made(room);
    for (int64_t i = 0; i < elements.count; i++)
        room[i] = value_of(elements.first + i, step);
    return room;
}

void save_added(struct ckpt_writer *writer, int attempt, int64_t step)
{
    cJSON *state = cJSON_CreateObject();
    struct pt_error err;

    cJSON_AddNumberToObject(state, "attempt", attempt);

    struct ckpt_save save = {.step = step, .state = state};

    assert_ok(ckpt_writer_start(writer, &save, &err));
    cJSON_Delete(state);
    assert_ok(ckpt_writer_wait(writer, &err));
}

void save_shares(const struct sample_tensor *tensor, int attempt, int64_t step, int ranks,
                 int64_t keep)
{
    for (int rank = 0; rank < ranks; rank++) {
        struct ckpt_writer *writer = create_writer(attempt, rank, keep);

        add_elements(writer, tensor, span_share(all_of(tensor).count, ranks, rank), step);
        save_added(writer, attempt, step);
        ckpt_writer_destroy(writer);
    }
}

struct target {
    int64_t next; /* the element that has to come next */
    float *values;
};

static void take(void *context, struct span elements, const float *values)
{
    struct target *target = context;

    ck_assert_int_eq(elements.first, target->next);
    memcpy(target->values, values, (size_t)elements.count * sizeof *values);
    target->next += elements.count;
    target->values += elements.count;
}

int read_into(struct ckpt_reader *reader, const struct sample_tensor *tensor, struct span elements,
              float *values, struct pt_error *err)
{
    struct target target = {elements.first, values};
    struct ckpt_request request = {tensor->name, &tensor->shape, elements, false, take, &target};
    int result = ckpt_reader_read(reader, &request, err);

    ck_assert(result < 0 || target.next == elements.first + elements.count);
    return result;
}

int load_elements(const struct sample_tensor *tensor, struct span elements, int64_t step,
                  struct pt_error *err)
{
    struct ckpt_reader *reader = ckpt_reader_open(".", step, err);

    if (reader == NULL)
        return -1;

    float *values = memory_allocate((size_t)elements.count, sizeof *values, err);
    int64_t wrong = 0;

    ck_assert_ptr_nonnull(values);
    int result = read_into(reader, tensor, elements, values, err);

    for (int64_t i = 0; i < elements.count && result == 0; i++)
        wrong += values[i] != value_of(elements.first + i, step);
    ck_assert_int_eq(wrong, 0);

    free(values);
    ckpt_reader_close(reader);
    return result;
}
