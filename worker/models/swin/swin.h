/* worker/models/swin/swin.h - Swin V2, from an image or a field to another of the same size. */
#pragma once

#include "worker/models/model.h"

extern const struct model_type swin_model;
