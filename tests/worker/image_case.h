/* tests/worker/image_case.h - hold a model of images to a case that PyTorch has worked out.
 *
 * A case is a folder, which the model's options can name as ./case. Tensors are named as in a
 * checkpoint. Every step takes all samples, and the seed is 1.
 *
 *   case.json              model, optimizer and schedule, as in a recipe; the losses of all steps;
 *                          and for a model with figures, an object `figures` with such lists
 *   images.safetensors     `images`, [samples, height, width, channels]; they form a sequence,
 *                          whose mean is given as 0 and deviation as 1
 *   initial.safetensors    optional: weights that replace some of those that the model starts with
 *   gradients.safetensors  every gradient of the first step
 *   final.safetensors      every weight after the last */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct image_case {
    const char *folder;       /* under tests/fixtures/ */
    int64_t micro_batch_size; /* 0 for the whole batch */
    bool recomputes;
};

/* Trains on test_device(), and asserts that all of that matches. */
void assert_image_case(const struct image_case *image_case);
