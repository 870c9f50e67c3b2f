#include "worker/models/voltron/masked.h"

#include "worker/models/values.h"

_Static_assert((int)EXAMPLE_ARRAYS <= (int)MASKING_ORDER, "they share a feed");

const struct parameter_group masked_groups[] = {
    [MASKED_ENCODER] = {"encoder", .fused = false},
    [MASKED_DECODER] = {"decoder", .fused = false},
    {0},
};

static int set_masking(struct masking *masking, const struct image_input *images, int64_t frames,
                       const cJSON *options, struct pt_error *err)
{
    static const struct option table[] = {MASKED_OPTIONS, {0}};
    struct masked_config config = {0};

    options_fill(table, options, &config);
    return masking_init(masking, images, frames, config.mask_ratio, config.normalize_pixels, err);
}

/* No size depends on the data, so a mask that would hide all or nothing shows at once. */
int masked_check(const cJSON *options, struct pt_error *err)
{
    struct robot_sizes sizes = robot_sizes_read(options);
    struct examples examples = {0};
    struct masking masking;

    if (robot_sizes_check(options, err) < 0)
        return -1;

    struct example_settings frames = {EXAMPLES_FRAME, .image_size = sizes.image_size,
                                      .patch = sizes.patch_size};
    int status = examples_create(&examples, &frames, NULL, err);

    if (status == 0)
        status = set_masking(&masking, &examples.clips.image, 1, options, err);

    examples_destroy(&examples);
    return status;
}

struct masked *masked_create(const struct robot_plan *plan, const cJSON *options,
                             const cJSON *attributes, struct parameters *parameters,
                             struct pt_error *err)
{
    struct masked *self = (struct masked *)robot_create(plan, options, attributes, parameters, err);

    if (self == NULL)
        return NULL;

    const struct clip_input *clips = &self->robot.examples.clips;

    if (set_masking(&self->masking, &clips->image, clips->frames, options, err) < 0) {
        robot_destroy(&self->robot.model);
        return NULL;
    }
    return self;
}

int masked_read(const struct model *model, struct feed *feed, struct pt_error *err)
{
    const struct masked *self = (const struct masked *)model;

    if (robot_read(model, feed, err) < 0)
        return -1;
    return masking_apply(&self->masking, &feed->arrays[EXAMPLE_PATCHES], feed, err);
}

int masked_draw(const struct masked *self, struct graph *graph, const struct feed *feed,
                const struct tensor *predicted, struct image *picture, struct pt_error *err)
{
    const float *values = values_fetch(graph, predicted, err);

    if (values == NULL)
        return -1;
    return masking_draw(&self->masking, &self->robot.examples.clips.image,
                        &feed->arrays[EXAMPLE_PATCHES], feed, values, picture, err);
}
