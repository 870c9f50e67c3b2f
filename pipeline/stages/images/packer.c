#include "pipeline/stages/images/packer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "image/decode.h"
#include "image/encode.h"
#include "shard/reader.h"

bool packer_is_finished(const struct packer *packer, struct packed_shard shard)
{
    struct shard_identity identity = summary_identify(&packer->layout, shard);
    struct pt_error ignored;
    struct tally tally = {0};
    char path[PATH_MAX];
    bool is_tallied = summary_tally_path(path, &packer->layout, shard, &ignored) == 0 &&
                      tally_load(&tally, path, &ignored) == 0;

    identity.samples = tally.samples;
    tally_free(&tally);

    int64_t size = is_tallied ? shard_verify(&identity, &ignored) : -1;

    reporter_bytes_moved(packer->layout.job->reporter, larger(size, 0));
    return size >= 0;
}

int packer_start(struct packer *packer, struct packed_shard shard, const char *existing,
                 struct pt_error *err)
{
    tally_free(&packer->tally);
    shard_builder_destroy(packer->builder);

    packer->shard = shard;
    packer->builder = shard_builder_create(summary_identify(&packer->layout, shard), existing, err);
    return packer->builder != NULL ? 0 : -1;
}

int packer_skip(struct packer *packer, const char *name, struct pt_error *err)
{
    const char *folder = packer->layout.files->folder;
    int64_t allowed = packer->layout.settings->skip_broken;

    if (err->kind != PT_BAD_INPUT)
        return pt_wrap(err, "%s/%s", folder, name);
    if (packer->layout.is_sequence)
        return pt_reject(err, "%s/%s: %s (a row of a sequence is never skipped)", folder, name,
                         err->text);
    if (allowed == 0)
        return pt_reject(err, "%s/%s: %s; or set 'skip_broken' to leave such samples out", folder,
                         name, err->text);
    if (++packer->skipped > allowed)
        return pt_reject(
            err, "%s/%s: %s; or raise 'skip_broken', as more than %" PRId64 " samples are broken",
            folder, name, err->text, allowed);

    pt_wrap(err, "%s", name);
    name_append_line(&packer->tally.reasons, err->text, strlen(err->text));
    packer->tally.skipped++;
    return buffer_check(&packer->tally.reasons, err);
}

/* The largest box in the middle of the image that has the proportions of the result. */
static struct image_box middle_box(const struct image *image, int64_t height, int64_t width)
{
    double scale =
        fmin((double)image->height / (double)height, (double)image->width / (double)width);
    int64_t box_height = larger(llround((double)height * scale), 1);
    int64_t box_width = larger(llround((double)width * scale), 1);
    int64_t top = (image->height - box_height) / 2;
    int64_t left = (image->width - box_width) / 2;

    return (struct image_box){(double)top, (double)left, (double)box_height, (double)box_width};
}

/* Bicubic overshoots, which a picture hides and a physical field does not. */
static struct image_resizing plan_resizing(const struct pack_settings *settings,
                                           const struct image *image)
{
    int64_t shorter = smaller(image->height, image->width);
    struct image_resizing resizing = {
        .box = image_whole(image->height, image->width),
        .height = larger(settings->height, settings->size),
        .width = larger(settings->width, settings->size),
        .filter = image->type == IMAGE_BYTES ? IMAGE_BICUBIC : IMAGE_BILINEAR,
    };

    if (settings->crop) {
        resizing.box = middle_box(image, resizing.height, resizing.width);
    } else if (settings->size > 0) {
        resizing.height = image->height * settings->size / shorter;
        resizing.width = image->width * settings->size / shorter;
    }
    return resizing;
}

static int encode(struct packer *packer, enum image_format format, struct shard_member *member,
                  struct pt_error *err)
{
    const struct image *image = &packer->decoded;
    struct buffer *out = &packer->encoded;
    int result;

    buffer_truncate(out, 0);
    if (format == IMAGE_JPEG)
        result = image_encode_jpeg(image, (int)packer->layout.settings->quality, out, err);
    else if (format == IMAGE_NPY)
        result = image_encode_npy(image, out, err);
    else
        result = image_encode_png(image, out, err);

    member->data = out->data;
    member->size = out->size;
    return result;
}

/* Replaces the decoded image, and the member, unless they have the right size already. */
static int resize(struct packer *packer, struct shard_member *member, struct pt_error *err)
{
    const struct pack_settings *settings = packer->layout.settings;
    struct image *image = &packer->decoded;
    struct image_resizing resizing = plan_resizing(settings, image);
    enum image_format format = image_format_of(member->data, member->size);
    bool is_transposed = format == IMAGE_NPY && packer->layout.channels_first;

    if (resizing.height == image->height && resizing.width == image->width)
        return is_transposed ? encode(packer, format, member, err) : 0;

    if (resizing.height * resizing.width > settings->most_pixels)
        return pt_reject(
            err, "would have %" PRId64 " x %" PRId64 " pixels once resized; raise 'most_pixels'",
            resizing.width, resizing.height);
    if (image_resize(image, &resizing, &packer->resized, err) < 0)
        return -1;

    image_swap(image, &packer->resized);
    return encode(packer, format, member, err);
}

static int examine_image(struct packer *packer, struct shard_member *member, struct pt_error *err)
{
    const struct pack_settings *settings = packer->layout.settings;
    struct image_reading reading = {
        .most_pixels = settings->most_pixels,
        .channels_first = packer->layout.channels_first,
    };

    if (image_decode(member->data, member->size, &reading, &packer->decoded, err) < 0)
        return -1;
    if (pack_settings_resize(settings) && resize(packer, member, err) < 0)
        return -1;

    member->extension = image_format_extension(image_format_of(member->data, member->size));
    return 0;
}

/* Returns the class, and trims the member to its digits; or -1. */
static int64_t examine_class(struct shard_member *member, struct pt_error *err)
{
    const char *text = member->data;
    char digits[24] = "";
    int64_t class;

    while (member->size > 0 && strchr(" \r\n", text[member->size - 1]) != NULL)
        member->size--;
    if (member->size < sizeof digits)
        memcpy(digits, text, member->size);

    member->extension = "cls";
    if (strspn(digits, "0123456789") == member->size &&
        text_to_integer(digits, 0, INT32_MAX, &class))
        return class;
    return pt_reject(err, "its class is not a whole number from 0; set 'class_field' to another "
                          "field, or to \"\" for none");
}

int packer_add(struct packer *packer, int64_t key, const char *name, struct shard_member image,
               struct shard_member class, struct pt_error *err)
{
    int64_t number = packer->layout.has_classes ? examine_class(&class, err) : 0;

    if (number < 0 || examine_image(packer, &image, err) < 0 ||
        tally_add_image(&packer->tally, &packer->decoded, err) < 0)
        return packer_skip(packer, name, err);

    if (packer->layout.has_classes)
        packer->tally.class_count = larger(packer->tally.class_count, number + 1);
    return shard_builder_add(packer->builder, key, (struct shard_member[]){image, class}, err);
}

/* The tally comes last: a shard without one is not finished. */
int packer_finish(struct packer *packer, struct pt_error *err)
{
    char path[PATH_MAX];

    if (shard_builder_finish(packer->builder, packer->layout.job->reporter, err) < 0 ||
        summary_tally_path(path, &packer->layout, packer->shard, err) < 0)
        return -1;
    return tally_save(&packer->tally, path, err);
}

void packer_free(struct packer *packer)
{
    shard_builder_destroy(packer->builder);
    tally_free(&packer->tally);
    image_free(&packer->decoded);
    image_free(&packer->resized);
    buffer_free(&packer->encoded);
}
