#include "pipeline/stages/wordpiece/pairs.h"

/* A pair with the count that it had when it was queued. A count that rises is queued anew. One that
 * falls is corrected only when its claim reaches the top, which most never do. */
struct claim {
    int64_t count;
    uint64_t key;
};

static struct pair *pair_at(const struct pairs *pairs, int32_t index)
{
    return (struct pair *)pairs->all.data + index;
}

static bool comes_first(struct claim one, struct claim other)
{
    return one.count != other.count ? one.count > other.count : one.key < other.key;
}

static int queue_push(struct buffer *queue, const struct pair *pair, struct pt_error *err)
{
    struct claim claim = {pair->count, map_pair_key(pair->left, pair->right)};
    size_t place = queue->size / sizeof claim;

    if (claim.count == 0)
        return 0;
    if (buffer_extend(queue, sizeof claim) == NULL)
        return buffer_check(queue, err);

    struct claim *heap = (struct claim *)queue->data;

    while (place > 0 && comes_first(claim, heap[(place - 1) / 2])) {
        heap[place] = heap[(place - 1) / 2];
        place = (place - 1) / 2;
    }
    heap[place] = claim;
    return 0;
}

static struct claim queue_pop(struct buffer *queue)
{
    struct claim *heap = (struct claim *)queue->data;
    struct claim top = heap[0];
    size_t last = queue->size / sizeof top - 1;
    size_t place = 0;

    for (size_t child = 1; child < last; child = 2 * place + 1) {
        child += child + 1 < last && comes_first(heap[child + 1], heap[child]);
        if (!comes_first(heap[child], heap[last]))
            break;

        heap[place] = heap[child];
        place = child;
    }
    heap[place] = heap[last];
    buffer_truncate(queue, last * sizeof top);
    return top;
}

int pairs_gain(struct pairs *pairs, int32_t left, int32_t right, int32_t word, int64_t count,
               struct pt_error *err)
{
    int32_t index = map_intern(&pairs->by_tokens, map_pair_key(left, right), err);
    struct pair unseen = {left, right, .last_sighting = NO_SIGHTING};

    if (index < 0)
        return -1;
    if ((size_t)index == pairs->all.size / sizeof unseen)
        buffer_append(&pairs->all, &unseen, sizeof unseen);
    if (buffer_check(&pairs->all, err) < 0)
        return -1;

    struct pair *pair = pair_at(pairs, index);
    struct sighting sighting = {word, pair->last_sighting};

    if (!pair->has_risen)
        buffer_append(&pairs->risen, &index, sizeof index);
    pair->has_risen = true;
    pair->count += count;
    pair->last_sighting = (int32_t)(pairs->sightings.size / sizeof sighting);
    buffer_append(&pairs->sightings, &sighting, sizeof sighting);

    return buffer_check(&pairs->risen, err) < 0 ? -1 : buffer_check(&pairs->sightings, err);
}

void pairs_lose(struct pairs *pairs, int32_t left, int32_t right, int64_t count)
{
    pair_at(pairs, map_get(&pairs->by_tokens, map_pair_key(left, right)))->count -= count;
}

static int queue_risen(struct pairs *pairs, struct pt_error *err)
{
    const int32_t *risen = (const int32_t *)pairs->risen.data;

    for (size_t i = 0; i < pairs->risen.size / sizeof *risen; i++) {
        struct pair *pair = pair_at(pairs, risen[i]);

        pair->has_risen = false;
        if (queue_push(&pairs->queue, pair, err) < 0)
            return -1;
    }
    buffer_truncate(&pairs->risen, 0);
    return 0;
}

int pairs_take_commonest(struct pairs *pairs, struct pair *pair, struct pt_error *err)
{
    if (queue_risen(pairs, err) < 0)
        return -1;

    while (pairs->queue.size > 0) {
        struct claim claim = queue_pop(&pairs->queue);

        *pair = *pair_at(pairs, map_get(&pairs->by_tokens, claim.key));
        if (pair->count == claim.count)
            return 1;
        if (queue_push(&pairs->queue, pair, err) < 0)
            return -1;
    }
    return 0;
}

void pairs_free(struct pairs *pairs)
{
    map_free(&pairs->by_tokens);
    buffer_free(&pairs->all);
    buffer_free(&pairs->sightings);
    buffer_free(&pairs->risen);
    buffer_free(&pairs->queue);
}
