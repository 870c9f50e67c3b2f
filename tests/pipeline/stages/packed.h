/* tests/pipeline/stages/packed.h - write images for pack_images, and look at what it made of them.
 *
 * A picture is all of one grey, which tells it from the others. */
#pragma once

#include "image/image.h"
#include "tests/pipeline/stages/harness.h"

/* A PNG of 4 rows and 6 columns. */
void write_picture(const char *path, int grey);
/* The values are a C array's bytes. description is such as "'<f4', 'fortran_order': False". */
void write_array(const char *path, const char *description, const char *shape, const void *values,
                 size_t size);

struct test_member {
    const char *name;
    const char *text; /* or NULL for a picture */
    const char *link; /* the member of which it is a hard link, or NULL */
    const char *file; /* whose bytes it has in place of a picture, or NULL */
    int grey;
    bool is_symbolic; /* the link is to a path instead */
};

/* The name's ending decides the format. members ends with a zeroed one. */
void write_archive(const char *path, const struct test_member *members);

void run_pack(const char *options, const char *output, int ranks);
void assert_not_packed(const char *options, const char *message);

/* For the caller to free. */
struct image read_packed(const char *folder, const char *split, int64_t sample);
/* The first value of each sample in rising order, each with ":" and its class if there is one, and
 * blanks between. The result lasts until the next call. */
const char *list_packed(const char *folder, const char *split);
#define assert_packed(folder, split, listed) ck_assert_str_eq(list_packed(folder, split), listed)

/* The value at a path such as "mean.0"; true is 1, and NaN stands for none. */
double packed_attribute(const char *folder, const char *path);
