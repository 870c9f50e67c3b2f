#include "pipeline/stages/tokenizer/bpe.h"

#include <utf8proc.h>

#define BLANKS " \t"
#define NO_SYMBOL (-1)
#define NO_CANDIDATE UINT64_MAX
/* Most words fit, and so take the same number of steps. */
#define LEAST_LEAVES 16
#define FIRST_STAND_IN 0x100

/* A word is a list of these. Each stays at the position of its first byte. */
struct symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
};

/* A candidate is the rank of a symbol's merge with the next, above that symbol's position. They
 * meet in a tournament: node n holds the lesser of nodes 2n and 2n + 1, so node 1 is the merge that
 * comes next. Unlike a heap's, its steps do not depend on the ranks, and so can be predicted. */
struct merging {
    const struct bpe *bpe;
    struct symbol *symbols;
    uint64_t *nodes;
    size_t first_leaf; /* a power of two */
};

/* Tokens spell such a byte as that character of Latin-1, and the others as U+0100 and onwards. */
static bool is_visible(int byte)
{
    return (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
}

static bool can_be_in_text(int byte)
{
    return byte != 0 && byte != 0xc0 && byte != 0xc1 && byte < 0xf5;
}

int bpe_start(struct bpe *bpe, const struct vocabulary *vocabulary, struct pt_error *err)
{
    int32_t stand_in = FIRST_STAND_IN;

    for (int byte = 0; byte < BPE_BYTES; byte++) {
        char token[UTF8_MOST_BYTES + 1] = "";

        utf8proc_encode_char(is_visible(byte) ? byte : stand_in++, (uint8_t *)token);
        bpe->byte_ids[byte] = vocabulary_find(vocabulary, token, strlen(token));
        if (bpe->byte_ids[byte] == NO_TOKEN && can_be_in_text(byte))
            return pt_reject(err,
                             "the byte 0x%02x has no token '%s'; BPE is supported only if it is "
                             "byte-level, with a token for every byte",
                             byte, token);
    }
    return 0;
}

/* -1 for a character that spells none. */
static int byte_spelt_by(int32_t code)
{
    int32_t stand_in = FIRST_STAND_IN;

    if (code < FIRST_STAND_IN)
        return is_visible(code) ? code : -1;

    for (int byte = 0; byte < BPE_BYTES; byte++)
        if (!is_visible(byte) && stand_in++ == code)
            return byte;
    return -1;
}

void bpe_spell(const char *token, struct buffer *bytes)
{
    size_t start = bytes->size;

    for (const char *next = token; *next != '\0'; next += character_size(*next)) {
        int byte = byte_spelt_by(character_code(next));

        if (byte < 0) {
            buffer_truncate(bytes, start);
            buffer_print(bytes, "%s", token);
            return;
        }
        buffer_append(bytes, &(uint8_t){(uint8_t)byte}, 1);
    }
}

static int find_part(const struct vocabulary *vocabulary, const char *token, size_t size,
                     int32_t *id, struct pt_error *err)
{
    *id = vocabulary_find(vocabulary, token, size);
    if (*id == NO_TOKEN)
        return pt_reject(err,
                         "the merge needs the token '%.*s', which the vocabulary lacks; take both "
                         "from the same tokenizer",
                         size < 100 ? (int)size : 100, token);
    return 0;
}

int bpe_add_pair(struct bpe *bpe, const struct vocabulary *vocabulary, struct text_span left,
                 struct text_span right, struct pt_error *err)
{
    size_t left_size = text_span_size(left);
    size_t right_size = text_span_size(right);
    int32_t rank = bpe_count_merges(bpe);
    char joined[2 * TOKEN_MOST_BYTES];
    struct merge merge;

    if (rank == VOCABULARY_MOST_TOKENS)
        return pt_reject(err, "there may be at most %d merges", VOCABULARY_MOST_TOKENS);
    if (find_part(vocabulary, left.start, left_size, &merge.left, err) < 0 ||
        find_part(vocabulary, right.start, right_size, &merge.right, err) < 0)
        return -1;

    memcpy(joined, left.start, left_size);
    memcpy(joined + left_size, right.start, right_size);
    if (find_part(vocabulary, joined, left_size + right_size, &merge.joined, err) < 0 ||
        map_set(&bpe->ranks, map_pair_key(merge.left, merge.right), rank, err) < 0)
        return -1;

    buffer_append(&bpe->merges, &merge, sizeof merge);
    return buffer_check(&bpe->merges, err);
}

static struct text_span first_field(const char *text)
{
    text += strspn(text, BLANKS);
    return (struct text_span){text, text + strcspn(text, BLANKS)};
}

int bpe_add_line(struct bpe *bpe, const struct vocabulary *vocabulary, const char *line,
                 struct pt_error *err)
{
    struct text_span left = first_field(line);
    struct text_span right = first_field(left.end);

    if (text_span_size(right) == 0 || text_span_size(first_field(right.end)) > 0)
        return pt_reject(err, "'%.100s' is no merge; write two tokens with a blank between them",
                         line);
    return bpe_add_pair(bpe, vocabulary, left, right, err);
}

static uint64_t candidate_at(const struct merging *merging, int32_t position)
{
    const struct symbol *left = &merging->symbols[position];

    if (left->next == NO_SYMBOL)
        return NO_CANDIDATE;

    uint64_t key = map_pair_key(left->id, merging->symbols[left->next].id);
    int32_t rank = map_get(&merging->bpe->ranks, key);

    return rank != MAP_ABSENT ? map_pair_key(rank, position) : NO_CANDIDATE;
}

static uint64_t lesser(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static void enter(struct merging *merging, int32_t position, uint64_t candidate)
{
    for (size_t node = merging->first_leaf + (size_t)position; node > 1; node /= 2) {
        merging->nodes[node] = candidate;
        candidate = lesser(candidate, merging->nodes[node ^ 1]);
    }
    merging->nodes[1] = candidate;
}

static void merge_next(struct merging *merging)
{
    const struct merge *merges = (const struct merge *)merging->bpe->merges.data;
    int32_t position = (int32_t)(merging->nodes[1] & UINT32_MAX);
    struct symbol *left = &merging->symbols[position];
    int32_t swallowed = left->next;

    left->id = merges[merging->nodes[1] >> 32].joined;
    left->next = merging->symbols[swallowed].next;
    if (left->next != NO_SYMBOL)
        merging->symbols[left->next].previous = position;

    enter(merging, swallowed, NO_CANDIDATE);
    enter(merging, position, candidate_at(merging, position));
    if (left->previous != NO_SYMBOL)
        enter(merging, left->previous, candidate_at(merging, left->previous));
}

static int reserve(struct bpe *bpe, size_t size, struct merging *merging, struct pt_error *err)
{
    if (size > INT32_MAX)
        return pt_reject(err, "a word may have at most %d bytes", INT32_MAX);

    for (merging->first_leaf = LEAST_LEAVES; merging->first_leaf < size;)
        merging->first_leaf *= 2;

    buffer_truncate(&bpe->symbols, 0);
    buffer_truncate(&bpe->nodes, 0);
    merging->symbols = buffer_extend(&bpe->symbols, size * sizeof *merging->symbols);
    merging->nodes = buffer_extend(&bpe->nodes, 2 * merging->first_leaf * sizeof *merging->nodes);
    return buffer_check(&bpe->symbols, err) < 0 ? -1 : buffer_check(&bpe->nodes, err);
}

static void start_from_bytes(struct merging *merging, const char *bytes, int32_t size)
{
    uint64_t *nodes = merging->nodes;
    uint64_t *leaves = nodes + merging->first_leaf;

    memset(leaves, UINT8_MAX, merging->first_leaf * sizeof *leaves);
    for (int32_t i = size - 1; i >= 0; i--) {
        int32_t id = merging->bpe->byte_ids[(unsigned char)bytes[i]];

        merging->symbols[i] = (struct symbol){id, i - 1, i + 1 < size ? i + 1 : NO_SYMBOL};
        leaves[i] = candidate_at(merging, i);
    }

    for (size_t node = merging->first_leaf - 1; node > 0; node--)
        nodes[node] = lesser(nodes[2 * node], nodes[2 * node + 1]);
}

int bpe_cut(struct bpe *bpe, struct text_span word, struct buffer *ids, struct pt_error *err)
{
    struct merging merging = {.bpe = bpe};

    if (reserve(bpe, text_span_size(word), &merging, err) < 0)
        return -1;

    start_from_bytes(&merging, word.start, (int32_t)text_span_size(word));
    while (merging.nodes[1] != NO_CANDIDATE)
        merge_next(&merging);

    for (int32_t i = 0; i != NO_SYMBOL; i = merging.symbols[i].next)
        buffer_append(ids, &merging.symbols[i].id, sizeof(int32_t));
    return buffer_check(ids, err);
}

void bpe_free(struct bpe *bpe)
{
    buffer_free(&bpe->merges);
    map_free(&bpe->ranks);
    buffer_free(&bpe->symbols);
    buffer_free(&bpe->nodes);
}
