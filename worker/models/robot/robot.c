#include "worker/models/robot/robot.h"

#include <stdlib.h>

#include "base/memory.h"

const char *const robot_inputs[] = {"clips", "tokens", NULL};

static bool has_language(const struct robot *robot)
{
    return robot->examples.settings.format != EXAMPLES_FRAME;
}

static int set_up(struct robot *robot, const struct robot_plan *plan, const cJSON *options,
                  const cJSON *attributes, struct parameters *parameters, struct pt_error *err)
{
    struct example_settings examples = plan->examples;

    if (plan->type->check(options, err) < 0)
        return -1;

    robot->sizes = robot_sizes_read(options);
    examples.image_size = robot->sizes.image_size;
    examples.patch = given_or(examples.patch, robot->sizes.patch_size);
    if (examples_create(&robot->examples, &examples, attributes, err) < 0)
        return -1;

    if (!has_language(robot))
        return 0;
    return language_create(&robot->language, plan->language_output,
                           json_member(options, LANGUAGE_OPTION), attributes, parameters,
                           &plan->type->groups[0], err);
}

struct robot *robot_create(const struct robot_plan *plan, const cJSON *options,
                           const cJSON *attributes, struct parameters *parameters,
                           struct pt_error *err)
{
    struct robot *robot = memory_allocate(1, plan->bytes, err);

    if (robot == NULL)
        return NULL;

    robot->model.type = plan->type;
    if (set_up(robot, plan, options, attributes, parameters, err) < 0) {
        robot_destroy(&robot->model);
        return NULL;
    }
    return robot;
}

void robot_destroy(struct model *model)
{
    struct robot *robot = (struct robot *)model;

    language_destroy(&robot->language);
    examples_destroy(&robot->examples);
    free(robot);
}

int robot_attach(struct model *model, struct dataset *dataset, struct pt_error *err)
{
    struct robot *robot = (struct robot *)model;

    if (examples_attach(&robot->examples, dataset, err) < 0)
        return -1;
    if (!has_language(robot))
        return 0;
    return language_attach(&robot->language, &robot->examples.captions, err);
}

int robot_read(const struct model *model, struct feed *feed, struct pt_error *err)
{
    return examples_read(&((const struct robot *)model)->examples, feed, err);
}

int robot_export_files(const struct model *model, const char *folder, struct pt_error *err)
{
    const struct robot *robot = (const struct robot *)model;

    return language_export(&robot->language, &robot->examples.captions, folder, err);
}

const struct image_input *robot_image_input(const struct model *model)
{
    return &((const struct robot *)model)->examples.clips.image;
}

const struct text_format *robot_text_format(const struct model *model)
{
    return &((const struct robot *)model)->examples.format.text;
}
