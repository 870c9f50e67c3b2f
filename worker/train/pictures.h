/* worker/train/pictures.h - have a model draw the same few samples as it learns. */
#pragma once

#include "worker/train/board.h"
#include "worker/train/step.h"

struct pictures_config {
    int64_t every_steps;
    int64_t samples;
};

extern const struct option pictures_options[];

/* Start from the first three members. */
struct pictures {
    const struct pictures_config *config;
    struct stepper *stepper;
    struct board *board;

    int64_t *samples;
    uint64_t *keys;
    struct feed feed; /* it has no samples when nothing is drawn */
};

/* Reads the samples, which are spread evenly over the replica's data. */
int pictures_open(struct pictures *pictures, struct pt_error *err);
/* Accepts a zeroed one, and one that failed to open. */
void pictures_close(struct pictures *pictures);

bool pictures_are_due(const struct pictures *pictures, int64_t step);

/* All ranks call it, and rank 0 writes pictures/step-<N>.png and adds it to the board. */
int pictures_draw(struct pictures *pictures, int64_t step, struct pt_error *err);
