#include "worker/embed/gallery.h"

#include <inttypes.h>
#include <string.h>

#include "pipeline/stages/outputs.h"
#include "pipeline/stages/packing/names.h"
#include "shard/manifest.h"
#include "worker/train/names.h"

int gallery_open(struct gallery *gallery, const char *folder, const char *split,
                 struct pt_error *err)
{
    *gallery = (struct gallery){.folder = folder, .only_split = split};
    gallery->manifest = manifest_load(folder, err);
    if (gallery->manifest == NULL)
        return pt_wrap(err, "images");

    gallery->attributes = manifest_attributes(gallery->manifest);
    gallery->has_clips = json_member(gallery->attributes, CLIPS_EXTRACTION) != NULL;
    gallery->next_split = manifest_splits(gallery->manifest)->child;

    if (!gallery->has_clips && json_member(gallery->attributes, IMAGES_CHANNELS) == NULL)
        return pt_reject(err, "images: is not the output of a pack_images or extract_frames "
                              "stage; point it at one");
    if (cJSON_IsTrue(json_member(gallery->attributes, IMAGES_NOISE)))
        return pt_reject(err, "images: is noise, which stores no images; name other data");
    return split != NULL && names_check_split(folder, split, err) < 0 ? pt_wrap(err, "split") : 0;
}

void gallery_close(struct gallery *gallery)
{
    tally_free(&gallery->tally);
    clip_captions_free(&gallery->captions);
    clip_description_free(&gallery->description);
    clip_frames_free(&gallery->frames);
    buffer_free(&gallery->name);
    shard_set_close(gallery->set);
    cJSON_Delete(gallery->manifest);
}

/* Returns as gallery_next does. */
static int enter_split(struct gallery *gallery, struct pt_error *err)
{
    const cJSON *split = gallery->next_split;

    while (split != NULL && gallery->only_split != NULL &&
           strcmp(split->string, gallery->only_split) != 0)
        split = split->next;
    if (split == NULL)
        return 0;

    shard_set_close(gallery->set);
    gallery->next_split = split->next;
    gallery->split = split->string;
    gallery->shard = -1;
    gallery->sample = -1;
    gallery->set = shard_set_open(gallery->folder, gallery->split, err);
    if (gallery->set == NULL)
        return -1;

    gallery->field = gallery->has_clips ? 0 : shard_set_field(gallery->set, IMAGES_FIELD, err);
    return gallery->field < 0 ? -1 : 1;
}

static void enter_shard(struct gallery *gallery, int64_t shard)
{
    tally_free(&gallery->tally);
    gallery->next_name = NULL;
    gallery->named_sample = -1;
    gallery->shard = shard;
    gallery->shards_begun++;
}

int gallery_next(struct gallery *gallery, struct pt_error *err)
{
    if (gallery->frame + 1 < gallery->frames.count) {
        gallery->frame++;
        return 1;
    }

    while (gallery->set == NULL || gallery->sample + 1 == shard_set_samples(gallery->set)) {
        int status = enter_split(gallery, err);

        if (status <= 0)
            return status;
    }

    int64_t shard = shard_bounds_find(shard_set_bounds(gallery->set), ++gallery->sample);

    if (shard != gallery->shard)
        enter_shard(gallery, shard);

    gallery->frame = 0;
    if (!gallery->has_clips)
        return 1;
    return clip_frames_find(&gallery->frames, gallery->set, gallery->sample, err) < 0 ? -1 : 1;
}

int gallery_read(struct gallery *gallery, struct buffer *file, struct pt_error *err)
{
    if (gallery->has_clips)
        return clip_frames_read(&gallery->frames, gallery->set, gallery->frame, file, err);
    return shard_set_read(gallery->set, gallery->sample, gallery->field, file, err);
}

static int load_names(struct gallery *gallery, struct pt_error *err)
{
    struct shard_identity shard = {gallery->folder, gallery->split, .number = gallery->shard};
    char path[PATH_MAX];

    if (shard_path(path, &shard, "json", err) < 0)
        return -1;
    if (tally_load(&gallery->tally, path, err) < 0)
        return err->kind == PT_BAD_INPUT ? pt_reject(err, "%s; " SHARD_REMEDY, err->text) : -1;

    gallery->next_name = buffer_text(&gallery->tally.names);
    gallery->named_sample = shard_set_bounds(gallery->set).starts[gallery->shard] - 1;
    return 0;
}

static int name_image(struct gallery *gallery, struct pt_error *err)
{
    const char *line = "";
    size_t size = 0;

    if (gallery->next_name == NULL && load_names(gallery, err) < 0)
        return -1;

    for (; gallery->named_sample < gallery->sample; gallery->named_sample++) {
        line = gallery->next_name;
        size = strcspn(line, "\n");
        gallery->next_name += size + (line[size] != '\0');
    }

    if (size == 0)
        return pt_reject(err, "%s: sample %" PRId64 " of %s has no name; " SHARD_REMEDY,
                         gallery->folder, gallery->sample, gallery->split);

    buffer_print(&gallery->name, "%.*s", (int)size, line);
    return 0;
}

static int name_clip(struct gallery *gallery, struct pt_error *err)
{
    if (clip_description_read(&gallery->description, gallery->set, gallery->sample, err) < 0)
        return -1;

    name_append_line(&gallery->name, gallery->description.name, strlen(gallery->description.name));
    if (buffer_check(&gallery->name, err) < 0)
        return -1;

    buffer_truncate(&gallery->name, gallery->name.size - 1);
    gallery->named_sample = gallery->sample;
    return 0;
}

const char *gallery_name(struct gallery *gallery, struct pt_error *err)
{
    if (gallery->named_sample != gallery->sample) {
        buffer_truncate(&gallery->name, 0);
        if ((gallery->has_clips ? name_clip : name_image)(gallery, err) < 0)
            return NULL;
    }
    return buffer_check(&gallery->name, err) < 0 ? NULL : buffer_text(&gallery->name);
}

int gallery_describe(struct gallery *gallery, struct buffer *text, struct pt_error *err)
{
    const char *name = gallery_name(gallery, err);

    if (name == NULL)
        return -1;

    buffer_print(text, "%s", name);
    if (gallery->has_clips) {
        const cJSON *numbers = json_member(gallery->description.json, "frame_numbers");
        const cJSON *number = cJSON_GetArrayItem(numbers, (int)gallery->frame);

        buffer_print(text, ": frame %.0f",
                     cJSON_IsNumber(number) ? number->valuedouble : (double)gallery->frame);
    }
    return buffer_check(text, err);
}

const char *gallery_caption(struct gallery *gallery, struct pt_error *err)
{
    if (clip_captions_read(&gallery->captions, gallery->set, gallery->sample, err) < 0)
        return NULL;
    if (gallery->captions.count > 0)
        return gallery->captions.texts[0];

    const char *name = gallery_name(gallery, err);

    if (name != NULL)
        pt_reject(err, "captions: the clip of %s has none; give it one, or use 'text' or 'texts'",
                  name);
    return NULL;
}
