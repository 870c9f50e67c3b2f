/* ckpt/weights.h - read weights that another program saved, as Hugging Face lays them out.
 *
 * That is one safetensors file, or several under an index, in fp32, fp16 or bf16. A pickle file is
 * never opened: it is refused, with the way to convert it. */
#pragma once

#include "ckpt/safetensors.h"

#define WEIGHTS_FILE "model.safetensors"
#define WEIGHTS_INDEX_FILE "model.safetensors.index.json"

struct weights;

/* path is a model's folder, a safetensors file or an index. */
struct weights *weights_open(const char *path, struct pt_error *err);
/* Accepts NULL. */
void weights_close(struct weights *weights);

/* The paths of the files that were opened, for a cache key. */
size_t weights_file_count(const struct weights *weights);
const char *weights_file_at(const struct weights *weights, size_t index);

size_t weights_count(const struct weights *weights);
const struct safetensors_entry *weights_at(const struct weights *weights, size_t index);
/* NULL if there is no such tensor. */
const struct safetensors_entry *weights_find(const struct weights *weights, const char *name);

/* As safetensors_read, but a value that is not finite is bad input. */
int weights_read(const struct weights *weights, const char *name, const struct shape *shape,
                 struct span elements, float *values, struct pt_error *err);

/* The index's object from tensors' names to shards' names, none of which leaves the folder. It is
 * the caller's to delete. */
struct cJSON *weights_load_index(const char *path, struct pt_error *err);
