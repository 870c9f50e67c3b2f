#include "worker/models/mae/mae.h"
#include "worker/models/model.h"
#include "worker/models/mpi/mpi.h"
#include "worker/models/r3m/r3m.h"
#include "worker/models/swin/swin.h"
#include "worker/models/video_gpt/video_gpt.h"
#include "worker/models/voltron/masked.h"
#include "worker/models/xc/xc.h"

const struct option_variant *const model_types[] = {
    &xc_model.variant,    &mae_model.variant,    &swin_model.variant,   &video_gpt_model.variant,
    &v_mvp_model.variant, &v_cond_model.variant, &v_dual_model.variant, &v_gen_model.variant,
    &v_r3m_model.variant, &v_rn3m_model.variant, &mpi_model.variant,    NULL,
};

const struct option model_option = {.type = OPTION_VARIANT, .variants = model_types};
