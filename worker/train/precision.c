#include "worker/train/precision.h"

#include "base/options.h"

enum {
    AUTOMATIC,
    FP32,
    TF32,
    BF16,
    FP16
};

const char *const precision_names[] = {
    [AUTOMATIC] = "auto", [FP32] = "fp32", [TF32] = "tf32", [BF16] = "bf16", [FP16] = "fp16", NULL,
};

static const struct precision precisions[] = {
    [FP32] = {"fp32", FORMAT_FP32, .uses_tf32 = false},
    [TF32] = {"tf32", FORMAT_FP32, .uses_tf32 = true},
    [BF16] = {"bf16", FORMAT_BF16, .uses_tf32 = false},
    [FP16] = {"fp16", FORMAT_FP16, .uses_tf32 = false},
};

const struct precision *precision_choose(const char *name, const struct stage_job *job,
                                         struct device *device, struct pt_error *err)
{
    size_t index = options_index(precision_names, name);

    if (index == AUTOMATIC)
        return &precisions[device->has_format[FORMAT_BF16] ? BF16 : FP32];

    const struct precision *precision = &precisions[index];

    if (!device->has_format[precision->format]) {
        pt_reject(err,
                  "precision: the %s cannot compute in %s; set it to \"auto\", or run on "
                  "a GPU that can",
                  device->name, name);
        return NULL;
    }

    if (precision->uses_tf32 && job->gpu < 0)
        return &precisions[FP32];

    device->may_use_tf32 = precision->uses_tf32;
    return precision;
}
