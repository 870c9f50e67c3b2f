/* worker/cuda_module.h - all that ptflow asks of ptflow-cuda.so.
 *
 * Only the module links to CUDA, cuBLAS and NCCL, so one executable serves machines with and
 * without them. It is looked for among the shipped files, or at $PTFLOW_CUDA_MODULE. */
#pragma once

#include <limits.h>

#include "worker/comm/communicator.h"
#include "worker/engine/cuda/survey.h"
#include "worker/engine/kernels.h"

/* Raised when this header, or one of the project's that it includes, changes. */
#define CUDA_MODULE_VERSION 7
/* The module's one exported symbol, a const struct cuda_module. */
#define CUDA_MODULE_SYMBOL "ptflow_cuda_module"

/* What the ranks of a group have to share before they can join it: NCCL's unique id. */
struct group_ticket {
    char bytes[128];
};

struct cuda_module {
    int version;

    /* At least 1, or -1 with the reason why there is none. */
    int (*count_gpus)(struct pt_error *err);
    struct device *(*open)(int gpu, struct pt_error *err);

    /* These open no GPU, and the first works where there is none. */
    struct cuda_versions (*survey_versions)(void);
    int (*survey_gpu)(int gpu, struct gpu_facts *facts, struct pt_error *err);

    int (*create_ticket)(struct group_ticket *ticket, struct pt_error *err);
    /* Waits for all ranks. The device must outlive the group. */
    struct communicator *(*join)(struct device *device, const struct group_ticket *ticket, int rank,
                                 int size, struct pt_error *err);
};

struct cuda_driver {
    char path[PATH_MAX]; /* past all links, where NVIDIA's file is named for its release */
    struct library_version newest_cuda;
};

/* Loads NVIDIA's driver, without starting it. */
int cuda_find_driver(struct cuda_driver *driver, struct pt_error *err);

/* Sets the path at which the module is looked for, even when it then fails for not being there. */
int cuda_module_find(char path[PATH_MAX], struct pt_error *err);

/* Loads the module once, for the life of the process. The error says what is missing: the
 * module, the driver or a library. */
const struct cuda_module *cuda_module_load(struct pt_error *err);

/* At least 1, or -1 with the reason why there is none. Quick where there is no driver. */
int cuda_count_gpus(struct pt_error *err);
