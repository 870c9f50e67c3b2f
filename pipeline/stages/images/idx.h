/* pipeline/stages/images/idx.h - the files of MNIST and its kin, plain or packed with gzip. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Whether the file starts as an IDX file does. */
bool idx_recognises(const char *path);
/* Whether a file of labels lies beside that of images, under the usual name. */
bool idx_find_labels(char labels[PATH_MAX], const char *images);
