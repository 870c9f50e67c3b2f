/* worker/train/model_config.h - what it takes to build a saved model again.
 *
 * That is its options, what it took from its training inputs, and the micro_batch_size of one that
 * couples its samples. An exported model has them in a file, and a checkpoint in its state. */
#pragma once

#include "worker/train/replica.h"

#define MODEL_CONFIG_FILE "config.json"

struct model_config {
    struct option_choice model;
    const cJSON *attributes;
    int64_t micro_batch_size; /* 0 unless the model couples its samples */
    cJSON *document;          /* owns the above; for the caller to delete, also after a failure */
};

/* The replica's, as a document for the caller to delete. See json_check_memory. */
cJSON *model_config_describe(const struct replica *replica);
int model_config_save(const struct replica *replica, const char *folder, struct pt_error *err);

/* For both, config must be zeroed. The first takes over such a document, which may be NULL. */
int model_config_adopt(struct model_config *config, cJSON *document, struct pt_error *err);
int model_config_load(struct model_config *config, const char *folder, struct pt_error *err);
