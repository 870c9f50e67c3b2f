#include "pipeline/stages/packing/packer.h"

#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "shard/reader.h"

int packer_is_finished(const struct packer *packer, struct packed_shard shard, struct pt_error *err)
{
    struct shard_identity identity = summary_identify(&packer->layout, shard);
    struct tally tally = {0};
    char path[PATH_MAX];
    bool is_tallied = summary_tally_path(path, &packer->layout, shard, err) == 0 &&
                      tally_load(&tally, path, err) == 0;

    identity.samples = tally.samples;
    tally_free(&tally);

    int64_t size = is_tallied ? shard_verify(&identity, err) : -1;

    reporter_bytes_moved(packer->layout.job->reporter, larger(size, 0));
    return size < 0 && err->kind == PT_TOO_NEW ? -1 : size >= 0;
}

static int note_if_unfinished(const struct packer *packer, struct packed_shard shard,
                              struct buffer *shards, struct pt_error *err)
{
    int is_finished = packer_is_finished(packer, shard, err);

    if (is_finished == 0)
        buffer_append(shards, &shard, sizeof shard);
    return is_finished < 0 ? -1 : 0;
}

int packer_find_work(const struct packer *packer, struct buffer *shards, struct pt_error *err)
{
    const struct pack_layout *layout = &packer->layout;
    int64_t turn = 0;

    for (int split = 0; split < WRITTEN_SPLITS; split++)
        for (struct packed_shard shard = {split, 0}; shard.number < layout->shards[split];
             shard.number++)
            if (turn++ % layout->job->ranks == layout->job->rank &&
                note_if_unfinished(packer, shard, shards, err) < 0)
                return -1;
    return buffer_check(shards, err);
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

int packer_skip(struct packer *packer, const char *folder, const char *name, struct pt_error *err)
{
    int64_t allowed = packer->layout.skip_broken;

    if (err->kind != PT_BAD_INPUT)
        return pt_wrap(err, "%s/%s", folder, name);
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
}
