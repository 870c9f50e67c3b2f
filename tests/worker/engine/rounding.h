/* tests/worker/engine/rounding.h - numbers in each format, on the host and without CUDA's help. */
#pragma once

#include "worker/engine/format.h"

/* To the nearest, and from halfway to the even one. */
void number_store(enum format format, void *values, int64_t index, float value);
float number_load(enum format format, const void *values, int64_t index);
float number_round(enum format format, float value);

/* The largest relative error of such a rounding, among normal numbers. */
double number_roundoff(enum format format);
const char *number_format_name(enum format format);

/* The length of actual - expected, over that of expected. */
double number_distance(const float *actual, const float *expected, int64_t count);
