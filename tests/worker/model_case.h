/* tests/worker/model_case.h - hold a model to a case that PyTorch has worked out.
 *
 * A case is a folder, which the model's options can name as ./case. Tensors are named as in a
 * checkpoint. Every step takes all samples, and the seed is 1. Beside its data, it has
 *
 *   case.json              model, optimizer and schedule, as in a recipe; the losses of all steps;
 *                          and for a model with figures, an object `figures` with such lists
 *   initial.safetensors    optional: weights that replace some of those that the model starts with
 *   gradients.safetensors  every gradient of the first step
 *   final.safetensors      every weight after the last
 *   features.safetensors   optional: some images' `patches`, and the `tokens` and `pooled` features
 *                          that the first weights make of them; for a model that takes text, also
 *                          both `_with_text`, for the lists of ids in case.json's `texts` */
#pragma once

#include "ckpt/safetensors.h"
#include "worker/models/model.h"

#define CASE "case"

/* It is called in a pass that has begun and does not train. */
typedef void model_visitor(const struct model *model, struct graph *graph);

struct model_case {
    const char *folder;       /* under tests/fixtures/ */
    int64_t micro_batch_size; /* 0 for the whole batch */
    bool recomputes;
    model_visitor *visit_trained; /* optional: sees the model after the last step */
};

/* Writes each of the model's inputs, into a folder of its name. It may change the case.json that it
 * is given. */
typedef void input_writer(cJSON *fixture);

/* Trains on test_device(), and asserts that all of that matches. */
void assert_model_case(const struct model_case *model_case, input_writer *write_inputs);

/* Asserts that the model's embedder gives the case's features. */
void assert_case_features(const struct model_case *model_case, input_writer *write_inputs);

/* Shows the model as it would start by itself. */
void visit_model_case(const struct model_case *model_case, input_writer *write_inputs,
                      model_visitor *visit);

struct safetensors *open_tensors(const char *path);
/* All of a tensor, for the caller to free. */
float *read_case_tensor(const char *path, const char *name, struct shape *shape);
