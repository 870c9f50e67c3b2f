#include "tests/worker/engine/rounding.h"

#include <math.h>

enum {
    FP16_SIGN = 0x8000,
    FP16_INFINITY = 0x7c00,
    FP16_NAN = 0x7fff,
    FP16_LEAST_NORMAL = 0x0400,
    DROPPED_BITS = 23 - 10,
    BIAS_DIFFERENCE = (127 - 15) << 23,
};

static uint16_t fp16_round(float value)
{
    uint16_t sign = signbit(value) ? FP16_SIGN : 0;
    float size = fabsf(value);
    uint32_t bits;

    if (isnan(value))
        return FP16_NAN;
    if (size >= 65520)
        return sign | FP16_INFINITY;
    if (size < 0x1p-14F)
        return sign | (uint16_t)lrintf(size * 0x1p24F);

    memcpy(&bits, &size, sizeof bits);
    bits += (1U << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1);
    return sign | (uint16_t)((bits - BIAS_DIFFERENCE) >> DROPPED_BITS);
}

static float fp16_widen(uint16_t half)
{
    uint32_t magnitude = half & (FP16_SIGN - 1U);
    uint32_t bits = (magnitude << DROPPED_BITS) + BIAS_DIFFERENCE;
    float size;

    memcpy(&size, &bits, sizeof size);
    if (magnitude < FP16_LEAST_NORMAL)
        size = (float)magnitude * 0x1p-24F;
    if (magnitude >= FP16_INFINITY)
        size = magnitude == FP16_INFINITY ? INFINITY : NAN;
    return half & FP16_SIGN ? -size : size;
}

void number_store(enum format format, void *values, int64_t index, float value)
{
    if (format == FORMAT_FP32)
        ((float *)values)[index] = value;
    else
        ((uint16_t *)values)[index] = format == FORMAT_BF16 ? bf16_round(value) : fp16_round(value);
}

float number_load(enum format format, const void *values, int64_t index)
{
    if (format == FORMAT_FP32)
        return ((const float *)values)[index];

    uint16_t half = ((const uint16_t *)values)[index];

    return format == FORMAT_BF16 ? bf16_widen(half) : fp16_widen(half);
}

float number_round(enum format format, float value)
{
    if (format == FORMAT_FP32)
        return value;
    return format == FORMAT_BF16 ? bf16_widen(bf16_round(value)) : fp16_widen(fp16_round(value));
}

double number_roundoff(enum format format)
{
    return format == FORMAT_BF16 ? 0x1p-8 : format == FORMAT_FP16 ? 0x1p-11 : 0;
}

const char *number_format_name(enum format format)
{
    return format == FORMAT_BF16 ? "bf16" : format == FORMAT_FP16 ? "fp16" : "fp32";
}

double number_distance(const float *actual, const float *expected, int64_t count)
{
    double errors = 0;
    double squares = 0;

    for (int64_t i = 0; i < count; i++) {
        errors += pow((double)actual[i] - expected[i], 2);
        squares += pow((double)expected[i], 2);
    }
    return errors == 0 ? 0 : sqrt(errors / squares);
}
