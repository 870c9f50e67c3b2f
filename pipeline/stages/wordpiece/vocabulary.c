#include "pipeline/stages/wordpiece/vocabulary.h"

#include <string.h>

#define NO_NODE MAP_ABSENT
#define ROOT_NODE (-2)

static uint64_t edge(int32_t parent, char byte)
{
    return (uint64_t)(parent - ROOT_NODE) << 8 | (unsigned char)byte;
}

static int32_t *node_ids(const struct vocabulary *vocabulary)
{
    return (int32_t *)vocabulary->node_ids.data;
}

static int32_t find_node(const struct vocabulary *vocabulary, const char *text, size_t size)
{
    int32_t node = ROOT_NODE;

    for (size_t i = 0; i < size && node != NO_NODE; i++)
        node = map_get(&vocabulary->nodes, edge(node, text[i]));
    return node;
}

static int add_to_trie(struct vocabulary *vocabulary, const char *token, size_t size, int32_t id,
                       struct pt_error *err)
{
    int32_t node = ROOT_NODE;

    for (size_t i = 0; i < size; i++) {
        node = map_intern(&vocabulary->nodes, edge(node, token[i]), err);
        if (node < 0)
            return -1;
        if ((size_t)node == vocabulary->node_ids.size / sizeof id)
            buffer_append(&vocabulary->node_ids, &(int32_t){NO_TOKEN}, sizeof id);
    }

    if (buffer_check(&vocabulary->node_ids, err) < 0)
        return -1;
    node_ids(vocabulary)[node] = id;
    return 0;
}

int32_t vocabulary_add(struct vocabulary *vocabulary, const char *token, size_t size,
                       struct pt_error *err)
{
    if (vocabulary->size == VOCABULARY_MOST_TOKENS)
        return pt_reject(err, "a vocabulary may have at most %d tokens", VOCABULARY_MOST_TOKENS);
    if (size > TOKEN_MOST_BYTES)
        return pt_reject(err, "a token may have at most %d bytes, and one has %zu",
                         TOKEN_MOST_BYTES, size);
    if (size > 0 && add_to_trie(vocabulary, token, size, vocabulary->size, err) < 0)
        return -1;

    buffer_append(&vocabulary->starts, &vocabulary->text.size, sizeof(size_t));
    buffer_append(&vocabulary->text, token, size);
    buffer_append(&vocabulary->text, "", 1);
    if (buffer_check(&vocabulary->starts, err) < 0 || buffer_check(&vocabulary->text, err) < 0)
        return -1;
    return vocabulary->size++;
}

int32_t vocabulary_find(const struct vocabulary *vocabulary, const char *token, size_t size)
{
    int32_t node = find_node(vocabulary, token, size);

    return node >= 0 ? node_ids(vocabulary)[node] : NO_TOKEN;
}

const char *vocabulary_token(const struct vocabulary *vocabulary, int32_t id, size_t *size)
{
    const char *token = vocabulary->text.data + ((size_t *)vocabulary->starts.data)[id];

    if (size != NULL)
        *size = strlen(token);
    return token;
}

bool vocabulary_uses(const struct vocabulary *vocabulary, int32_t id)
{
    size_t size;
    const char *token = vocabulary_token(vocabulary, id, &size);

    return vocabulary_find(vocabulary, token, size) == id;
}

int32_t vocabulary_take_longest(const struct vocabulary *vocabulary, const char *prefix,
                                struct text_span *text)
{
    int32_t node = find_node(vocabulary, prefix, strlen(prefix));
    int32_t longest = NO_TOKEN;

    for (const char *next = text->start; next < text->end;) {
        node = map_get(&vocabulary->nodes, edge(node, *next++));
        if (node == NO_NODE)
            break;

        if (node_ids(vocabulary)[node] != NO_TOKEN) {
            longest = node_ids(vocabulary)[node];
            text->start = next;
        }
    }
    return longest;
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    buffer_free(&vocabulary->text);
    buffer_free(&vocabulary->starts);
    map_free(&vocabulary->nodes);
    buffer_free(&vocabulary->node_ids);
    vocabulary->size = 0;
}
