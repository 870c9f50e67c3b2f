/* image/codecs.h - what image/decode.c needs of each format.
 *
 * A probe gives the sizes as they are stored, the channels and the orientation. A reader is given
 * only a file that has been probed, and leaves the picture as it is stored. It may add a last
 * channel of alpha. */
#pragma once

#include "image/decode.h"

#define CODEC_REMEDY "replace or remove the file"

int probe_jpeg(const uint8_t *data, size_t size, struct image_facts *facts, struct pt_error *err);
int probe_png(const uint8_t *data, size_t size, struct image_facts *facts, struct pt_error *err);
int probe_bmp(const uint8_t *data, size_t size, struct image_facts *facts, struct pt_error *err);

int read_jpeg(const uint8_t *data, size_t size, struct image *image, struct pt_error *err);
int read_png(const uint8_t *data, size_t size, struct image *image, struct pt_error *err);
int read_bmp(const uint8_t *data, size_t size, struct image *image, struct pt_error *err);

/* Decodes what the resizing needs, and changes its box to where that lies in the result. */
int read_jpeg_part(const uint8_t *data, size_t size, struct image_resizing *resizing,
                   struct image *image, struct pt_error *err);
