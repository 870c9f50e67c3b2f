/* A few of each stage's pictures/step-<N>.png, from the first to the latest. */
#include <inttypes.h>
#include <math.h>
#include <nettle/base64.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "image/decode.h"
#include "image/encode.h"
#include "orchestrator/report/html.h"
#include "orchestrator/report/sections.h"

#define PREFIX "step-"
#define MOST_PICTURES 3 /* of a stage */
#define BUDGET_BYTES (8 << 20)
#define LARGEST_FILE_BYTES (128 << 20)

/* A larger file is shown as a JPEG of no more than so many pixels. */
#define LARGEST_VERBATIM_BYTES (384 << 10)
#define SHRUNK_PIXELS 1.5e6
#define SHRUNK_QUALITY 88

static const struct image_reading reading = {.most_pixels = 1 << 26};

/* What a file's name says. */
struct picture {
    int64_t step;
    int digits; /* a user's program may pad them with zeros */
};

static int note_picture(void *context, const char *name, struct pt_error *err)
{
    if (!text_starts_with(name, PREFIX))
        return 0;

    const char *number = name + strlen(PREFIX);
    struct picture picture = {strtoll(number, NULL, 10), (int)strspn(number, "0123456789")};

    if (picture.digits > 0 && strcmp(number + picture.digits, ".png") == 0)
        buffer_append(context, &picture, sizeof picture);
    return buffer_check(context, err);
}

static int compare_steps(const void *first, const void *second)
{
    int64_t a = ((const struct picture *)first)->step;
    int64_t b = ((const struct picture *)second)->step;

    return (a > b) - (a < b);
}

static int shrink(struct buffer *file, const struct image_facts *facts, struct pt_error *err)
{
    double height = (double)facts->height;
    double width = (double)facts->width;
    double scale = fmin(sqrt(SHRUNK_PIXELS / (height * width)), 1);
    struct image_resizing resizing = {
        .box = {.height = height, .width = width},
        .height = larger(llround(scale * height), 1),
        .width = larger(llround(scale * width), 1),
    };
    struct image image = {0};
    int result = image_decode_resized(file->data, file->size, &reading, &resizing, &image, err);

    buffer_truncate(file, 0);
    if (result == 0)
        result = image_encode_jpeg(&image, SHRUNK_QUALITY, file, err);

    image_free(&image);
    return result;
}

static int load(const char *path, struct buffer *file, struct pt_error *err)
{
    struct image_facts facts;

    if (file_read(path, LARGEST_FILE_BYTES, file, err) < 0)
        return -1;
    if (image_format_of(buffer_text(file), file->size) != IMAGE_PNG)
        return pt_reject(err, "%s: is not a PNG file", path);

    if (image_probe(file->data, file->size, &reading, &facts, err) < 0 ||
        (file->size > LARGEST_VERBATIM_BYTES && shrink(file, &facts, err) < 0))
        return pt_wrap(err, "%s", path);
    return 0;
}

static void print_image(struct buffer *out, const struct buffer *file, int64_t step)
{
    const char *format = image_format_of(file->data, file->size) == IMAGE_PNG ? "png" : "jpeg";

    html_print(out, "<figure><figcaption>Step %g</figcaption>", (double)step);
    html_print(out, "<img class='%s' alt='Samples at step %g' src='data:image/%s;base64,", format,
               (double)step, format);

    char *room = buffer_extend(out, BASE64_ENCODE_RAW_LENGTH(file->size));

    if (room != NULL)
        base64_encode_raw(room, file->size, (const uint8_t *)file->data);
    html_print(out, "'></figure>\n");
}

static void print_picture(struct buffer *out, const char *folder, struct picture picture)
{
    struct buffer file = {0};
    char path[PATH_MAX];
    struct pt_error err;

    if (path_format(path, &err, "%s/" PREFIX "%0*" PRId64 ".png", folder, picture.digits,
                    picture.step) == 0 &&
        load(path, &file, &err) == 0)
        print_image(out, &file, picture.step);
    else
        html_note(out, err.text);
    buffer_free(&file);
}

static void print_selection(struct buffer *out, const char *folder, struct picture *pictures,
                            int64_t count)
{
    int64_t shown = smaller(count, MOST_PICTURES);

    qsort(pictures, (size_t)count, sizeof *pictures, compare_steps);
    html_print(out, "<small>%g of %g</small></h3><div class='gallery'>\n", (double)shown,
               (double)count);
    for (int64_t i = 0; i < shown; i++)
        print_picture(out, folder, pictures[i * (count - 1) / larger(shown - 1, 1)]);
    html_print(out, "</div>");
}

static void print_stage(struct buffer *out, const struct views *views, const struct run_view *view,
                        const char *stage, const char *folder)
{
    struct buffer pictures = {0};
    struct pt_error err;

    if (folder_visit(folder, note_picture, &pictures, &err) < 0) {
        html_note(out, err.text);
    } else if (pictures.size > 0) {
        html_print(out, "<div class='card padded'><h3>%s", stage);
        view_print_tag(out, views, view);
        print_selection(out, folder, (struct picture *)pictures.data,
                        (int64_t)(pictures.size / sizeof(struct picture)));
        html_print(out, "</div>\n");
    }
    buffer_free(&pictures);
}

void pictures_print(struct buffer *out, const struct views *views)
{
    char folder[PATH_MAX];
    int left_out = 0;

    for (const struct run_view *view = views->runs; view < views->runs + views->count; view++) {
        for (int i = 0; i < view->state.stage_count; i++) {
            const char *stage = view->state.stages[i].name;

            if (!view_find(folder, view, stage, "pictures"))
                continue;

            if (out->size < BUDGET_BYTES)
                print_stage(out, views, view, stage, folder);
            else
                left_out++;
        }
    }
    html_note_left_out(out, left_out, "stages with pictures");
}
