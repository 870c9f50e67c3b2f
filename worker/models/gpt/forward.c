/* The decoder's pass. Between layers, x is [rows of this rank's samples, width]. */
#include "worker/models/arrangement.h"
#include "worker/models/gpt/cache.h"
#include "worker/models/gpt/gpt.h"

/* Some of a text's rows: each sample's last, which may be all. */
struct layout {
    const int32_t *offsets;     /* of all samples' rows */
    const int32_t *own_offsets; /* of this rank's, from 0 */
    struct team_rows rows;
    const struct packing *all;
    const struct packing *own;
};

struct pass {
    const struct gpt *gpt;
    struct gpt_text text;
    struct span samples; /* this rank's */
    struct layout whole; /* each sample's prefix, and then its tokens */
    /* What the last layer computes. Of the prefix, it needs only the keys and values. */
    struct layout read;
};

struct block {
    const struct pass *pass;
    int64_t index;
    const struct layout *result;
};

/* Without each sample's first `skipped` rows. */
static struct layout lay_out(struct graph *graph, const struct gpt_text *text, int64_t skipped)
{
    struct span samples = team_share(text->team, text->samples);
    int32_t *offsets = reserve_ids(graph, text->samples + 1);
    int32_t *own_offsets = reserve_ids(graph, samples.count + 1);
    struct layout layout = {.offsets = offsets, .own_offsets = own_offsets};

    if (graph->failed)
        return layout;

    for (int64_t i = 0; i <= text->samples; i++)
        offsets[i] = text->offsets[i] + (int32_t)(i * (text->prefix_rows - skipped));
    for (int64_t i = 0; i <= samples.count; i++)
        own_offsets[i] = offsets[samples.first + i] - offsets[samples.first];

    layout.rows = team_divide_rows(graph, text->team, offsets, text->samples);
    layout.all = graph_pack_rest(graph, offsets, text->keys, text->samples, skipped);
    layout.own = samples.count == text->samples
                     ? layout.all
                     : graph_pack_rest(graph, own_offsets, text->keys + samples.first,
                                       samples.count, skipped);
    return layout;
}

/* NULL once the graph has failed. */
static struct pass *plan_pass(struct graph *graph, const struct gpt *gpt,
                              const struct gpt_text *text)
{
    struct pass *pass = graph_host_memory(graph, sizeof *pass);
    struct layout whole = lay_out(graph, text, 0);
    struct layout read = text->prefix_rows == 0 ? whole : lay_out(graph, text, text->prefix_rows);

    if (graph->failed)
        return NULL;

    *pass = (struct pass){gpt, *text, team_share(text->team, text->samples), whole, read};
    return pass;
}

/* Each rank looks up the tokens in its range of the table, and has zeros for the others. */
static struct tensor *embed_tokens(struct graph *graph, const struct pass *pass)
{
    const struct gpt_text *text = &pass->text;
    struct parameter *words = pass->gpt->words;
    int32_t count = text->offsets[text->samples];
    int32_t *ids = reserve_ids(graph, count);
    int32_t *places = reserve_ids(graph, count);
    struct packing *found = graph_host_memory(graph, sizeof *found);

    if (graph->failed)
        return graph_nothing(graph);

    for (int32_t i = 0; i < count; i++) {
        int64_t id = text->tokens[i] - words->rows.first;

        places[i] = id >= 0 && id < words->rows.count ? (int32_t)found->sequences.rows++ : -1;
        if (places[i] >= 0)
            ids[places[i]] = (int32_t)id;
    }

    struct tensor *rows = embed(graph, found, &words->tensor, ids);
    struct tensor *terms = take_rows(graph, rows, NULL, count, places, NULL);

    graph_use_up(graph, rows);
    return team_sum(graph, team_divide_rows(graph, text->team, text->offsets, text->samples), terms,
                    NULL);
}

static struct tensor *embed_rows(struct graph *graph, const struct pass *pass)
{
    const struct gpt_text *text = &pass->text;
    int32_t count = pass->whole.own_offsets[pass->samples.count];
    int32_t *order = reserve_ids(graph, count);
    int32_t *positions = reserve_ids(graph, count);
    int32_t next_prefix = 0;
    int32_t next_token = (int32_t)(pass->samples.count * text->prefix_rows);

    if (graph->failed)
        return graph_nothing(graph);

    for (int64_t i = 0; i < pass->samples.count; i++) {
        const int32_t *seen =
            text->cache != NULL ? text->cache->offsets + pass->samples.first + i : NULL;
        int32_t first = pass->whole.own_offsets[i];

        for (int32_t row = first; row < pass->whole.own_offsets[i + 1]; row++) {
            order[row] = row - first < text->prefix_rows ? next_prefix++ : next_token++;
            positions[row] = row - first + (seen != NULL ? seen[1] - seen[0] : 0);
        }
    }

    struct tensor *apart = embed_tokens(graph, pass);

    if (text->prefix != NULL)
        apart = join_rows(graph, text->prefix, apart, NULL);

    struct tensor *x = take_rows(graph, apart, pass->whole.own, count, order, NULL);

    graph_use_up(graph, apart);
    x = add_embedding(graph, x, pass->gpt->positions, positions);
    return dropout(graph, x, pass->gpt->shape.embedding_dropout);
}

/* The normalised rows of all samples, for a layer that is divided by output. */
static struct tensor *open_sublayer(struct graph *graph, const struct layout *layout,
                                    struct tensor *x, const struct norm_layer *norm)
{
    return team_gather(graph, layout->rows, layer_norm(graph, x, norm), layout->all);
}

/* terms is what this rank's part of `layer` has made of all samples' rows. */
static struct tensor *close_sublayer(struct graph *graph, const struct block *block,
                                     struct tensor *x, struct tensor *terms,
                                     const struct gpt_closing_layer *layer)
{
    struct tensor *change = team_sum(graph, block->result->rows, terms, block->result->own);

    if (layer->bias != NULL)
        change = add_embedding(graph, change, layer->bias, NULL);
    return add(graph, x, dropout(graph, change, block->pass->gpt->shape.residual_dropout));
}

static struct tensor *mix_heads(struct graph *graph, const struct block *block, struct tensor *x)
{
    const struct gpt *gpt = block->pass->gpt;
    const struct gpt_layer *layer = &gpt->layers[block->index];
    const struct gpt_cache *cache = block->pass->text.cache;
    struct attention_inputs inputs = {
        .heads = gpt->heads.count,
        .head_size = gpt->shape.sizes.width / gpt->shape.sizes.heads,
        .mask = {.causal = true},
        .dropout_rate = gpt->shape.attention_dropout,
        .first_head = gpt->heads.first,
        .all_heads = gpt->shape.sizes.heads,
    };

    inputs.queries.tensor =
        linear(graph, sequence_ends(graph, x, block->result->all), &layer->query);
    inputs.keys.tensor = linear(graph, x, &layer->key);
    inputs.values.tensor = linear(graph, x, &layer->value);

    if (cache != NULL) {
        int64_t first = 2 * block->index;

        inputs.keys.tensor = gpt_cache_extend(graph, cache, first, inputs.keys.tensor);
        inputs.values.tensor = gpt_cache_extend(graph, cache, first + 1, inputs.values.tensor);
    }
    return attend(graph, &inputs);
}

static struct tensor *apply_layer(struct graph *graph, const void *context, struct tensor *x)
{
    const struct block *block = context;
    const struct pass *pass = block->pass;
    const struct gpt_layer *layer = &pass->gpt->layers[block->index];
    enum activation gelu = pass->gpt->shape.has_exact_gelu ? ACTIVATION_GELU : ACTIVATION_TANH_GELU;

    struct tensor *residual = sequence_ends(graph, x, block->result->own);
    struct tensor *normal = open_sublayer(graph, &pass->whole, x, &layer->attention_norm);
    struct tensor *terms =
        linear(graph, mix_heads(graph, block, normal), &layer->projection.linear);

    x = close_sublayer(graph, block, residual, terms, &layer->projection);

    normal = open_sublayer(graph, block->result, x, &layer->feed_forward_norm);
    terms = feed_forward(graph, normal, &layer->up, gelu, &layer->down.linear);
    graph_use_up(graph, normal);
    return close_sublayer(graph, block, x, terms, &layer->down);
}

/* All but the final norm, which only some rows need. The result has the rows that are read. */
static struct tensor *run_layers(struct graph *graph, const struct pass *pass)
{
    int64_t layers = pass->gpt->shape.sizes.layers;
    struct block *blocks = graph_host_memory(graph, (size_t)layers * sizeof *blocks);
    struct tensor *x = embed_rows(graph, pass);

    if (pass->text.cache != NULL)
        gpt_cache_advance(graph, pass->text.cache, pass->whole.offsets, pass->text.keys);

    for (int64_t i = 0; i < layers && !graph->failed; i++) {
        blocks[i] = (struct block){pass, i, i + 1 < layers ? &pass->whole : &pass->read};
        x = recomputable(graph, apply_layer, &blocks[i], x);
    }
    return x;
}

static struct tensor *states_at(struct graph *graph, const struct pass *pass, const int32_t *rows,
                                int64_t count)
{
    struct tensor *x = run_layers(graph, pass);
    struct tensor *chosen = take_rows(graph, x, NULL, count, rows, NULL);

    graph_use_up(graph, x);
    return layer_norm(graph, chosen, &pass->gpt->final_norm);
}

struct tensor *gpt_last_states(struct graph *graph, const struct gpt *gpt,
                               const struct gpt_text *text)
{
    const struct pass *pass = plan_pass(graph, gpt, text);
    int32_t *rows = reserve_ids(graph, text->samples);

    if (pass == NULL || rows == NULL)
        return graph_nothing(graph);

    for (int64_t i = 0; i < pass->samples.count; i++)
        rows[i] = pass->read.own_offsets[i + 1] - 1;
    return states_at(graph, pass, rows, pass->samples.count);
}

static int gather_in_team(void *team, void *all, size_t bytes, struct pt_error *err)
{
    return comm_all_gather(team, all, bytes, err);
}

struct vocabulary gpt_vocabulary(struct graph *graph, const struct gpt *gpt,
                                 struct communicator *team)
{
    struct vocabulary_exchange *exchange =
        team->size > 1 ? graph_host_memory(graph, sizeof *exchange) : NULL;

    if (exchange != NULL)
        *exchange = (struct vocabulary_exchange){team->size, team->rank, gather_in_team, team};

    return (struct vocabulary){
        .table = &gpt->words->tensor,
        .first_token = gpt->words->rows.first,
        .size = gpt->shape.sizes.words,
        .exchange = exchange,
    };
}

/* The states of all samples' tokens but their last, each of which predicts the token after it. */
static struct tensor *predicting_states(struct graph *graph, const struct pass *pass)
{
    const struct gpt_text *text = &pass->text;
    int32_t *offsets = reserve_ids(graph, text->samples + 1);
    int32_t *rows = reserve_ids(graph, text->offsets[text->samples]);
    int64_t count = 0;

    if (graph->failed)
        return graph_nothing(graph);

    for (int32_t i = 0; i <= text->samples; i++)
        offsets[i] = text->offsets[i] - i;
    for (int64_t i = 0; i < pass->samples.count; i++)
        for (int64_t row = pass->read.own_offsets[i]; row < pass->read.own_offsets[i + 1] - 1;
             row++)
            rows[count++] = (int32_t)row;

    struct team_rows owners = team_divide_rows(graph, text->team, offsets, text->samples);

    return team_gather(graph, owners, states_at(graph, pass, rows, count), NULL);
}

struct tensor *gpt_caption_loss(struct graph *graph, const struct gpt *gpt,
                                const struct gpt_text *text, double factor, float *figure)
{
    const struct pass *pass = plan_pass(graph, gpt, text);
    int32_t *classes = reserve_ids(graph, text->offsets[text->samples]);
    struct targets targets = {.classes = classes, .factor = factor};

    if (pass == NULL || classes == NULL)
        return graph_nothing(graph);

    targets.figure = figure;
    for (int64_t i = 0; i < text->samples; i++)
        for (int32_t token = text->offsets[i] + 1; token < text->offsets[i + 1]; token++)
            *classes++ = text->tokens[token];

    struct vocabulary vocabulary = gpt_vocabulary(graph, gpt, text->team);

    return vocabulary_cross_entropy(graph, predicting_states(graph, pass), &vocabulary, &targets);
}
