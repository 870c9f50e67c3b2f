/* worker/models/gpt/gpt.h - the decoder of GPT-2 and GPT-3 (Brown et al., arXiv:2005.14165).
 *
 * A sample is a prefix of vectors and then its tokens, packed without padding. The mask is causal
 * throughout, and the logits use the table of words.
 *
 * A team (team.h) divides the heads, the feed-forward layers and the vocabulary, as in Megatron-LM
 * (arXiv:1909.08053). All its members call these functions, with the same text. */
#pragma once

#include "worker/models/gpt/shape.h"
#include "worker/models/layers.h"
#include "worker/models/team.h"

/* A linear layer that is divided by input. Its bias is added once, to the sum of the terms. */
struct gpt_closing_layer {
    struct linear_layer linear;
    struct tensor *bias; /* NULL in a team of one, where linear has it */
};

struct gpt_layer {
    struct norm_layer attention_norm;
    struct linear_layer query;
    struct linear_layer key;
    struct linear_layer value;
    struct gpt_closing_layer projection;
    struct norm_layer feed_forward_norm;
    struct linear_layer up;
    struct gpt_closing_layer down;
};

struct gpt {
    struct gpt_shape shape;
    struct span heads; /* this rank's */
    struct parameter *words;
    struct tensor *positions;
    struct gpt_layer layers[GPT_MOST_LAYERS];
    struct norm_layer final_norm;
};

/* scope is a file's. Refuses a team that does not divide the heads. */
int gpt_declare(struct gpt *gpt, struct scope scope, const struct gpt_shape *shape,
                struct pt_error *err);

/* The arrays are on the host, cover all of the team's samples, and outlive the pass. */
struct gpt_text {
    struct communicator *team;
    int64_t samples;        /* may be 0 */
    const uint64_t *keys;   /* [samples] */
    const int32_t *offsets; /* [samples + 1]; every sample has a token */
    const int32_t *tokens;

    /* [samples of team_share x prefix_rows, width], or NULL with no rows. A prefix and its text
     * fit the table of positions. */
    struct tensor *prefix;
    int64_t prefix_rows;

    struct gpt_cache *cache; /* gpt_generate's: the rows that came before these */
};

/* The final norm's output at each last token: [samples of team_share, width]. */
struct tensor *gpt_last_states(struct graph *graph, const struct gpt *gpt,
                               const struct gpt_text *text);

/* This rank's part of factor times the summed cross-entropy of every token but each sample's first:
 * 1 x 1. figure is as in struct targets. */
struct tensor *gpt_caption_loss(struct graph *graph, const struct gpt *gpt,
                                const struct gpt_text *text, double factor, float *figure);

/* This rank's range of the table of words, for the operations that make logits of all of a team's
 * states. It lasts for the pass. */
struct vocabulary gpt_vocabulary(struct graph *graph, const struct gpt *gpt,
                                 struct communicator *team);

/* Greedy decoding. Every member of the team gets all of its results. */
struct gpt_generation {
    struct communicator *lockstep; /* the model's: they all go on until the last has ended */
    int32_t end_token;
    int64_t most_tokens; /* at least 1; they too fit the table of positions */

    int32_t *tokens;  /* [samples, most_tokens]: what follows each text, without the end token */
    int32_t *lengths; /* [samples] */
    bool is_spoiled;  /* some text was cut short, at logits that are not finite */
};

/* Continues each text, which may be a start token alone, in a pass that does not train. */
int gpt_generate(struct graph *graph, const struct gpt *gpt, const struct gpt_text *text,
                 struct gpt_generation *generation, struct pt_error *err);
