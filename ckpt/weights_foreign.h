/* ckpt/weights_foreign.h - say what a file or folder holds instead of safetensors, and what to do.
 *
 * A file is judged by its first bytes alone, whatever its name. */
#pragma once

#include "base/error.h"

/* Refuses a pickle, a Git LFS pointer and the like. Whatever else is left to the reader. */
int weights_refuse_foreign_file(const char *path, struct pt_error *err);
/* For a folder with neither of the usual files. Always fails. */
int weights_refuse_folder(const char *folder, struct pt_error *err);
