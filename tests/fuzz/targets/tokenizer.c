/* A tokenizer's folder, and the text in text.txt through the tokenizer that comes of it. */
#include <string.h>

#include "pipeline/stages/tokenizer/tokenizer.h"
#include "tests/fuzz/expect.h"
#include "tests/fuzz/target.h"

#define USUAL_TEXT "The na\u00efve new york playing, it's <e> \u4e2d\u6587 12\t\t[MASK] <mask>aaaa "

enum {
    MOST_IDS = 64
};

/* Returns the count. */
static int64_t encode(struct tokenizer *tokenizer, const char *text, int32_t ids[MOST_IDS])
{
    struct token_row row = {.max_length = MOST_IDS};
    struct pt_error err;

    row.ids = ids;
    expect_ok(tokenizer_encode(tokenizer, text, &row, &err));
    expect(row.length <= MOST_IDS);
    return row.length;
}

static void check_ids(const struct tokenizer *tokenizer, const int32_t *ids, int64_t count,
                      struct tokenizer_facts facts)
{
    struct buffer text = {0};
    struct pt_error err;

    expect(facts.pad_id < facts.size && facts.unknown_id < facts.size);
    for (int64_t i = 0; i < count; i++)
        expect(ids[i] >= 0 && ids[i] < facts.size);

    expect_ok(tokenizer_decode(tokenizer, ids, count, &text, &err));
    expect_that(is_utf8(text.data, text.size), text.data);
    buffer_free(&text);
}

/* The copy in a model's folder has to give the ids that the model was trained on. */
static void check_copy(struct tokenizer *tokenizer, const char *text)
{
    int32_t ids[MOST_IDS];
    int32_t copied_ids[MOST_IDS];
    int64_t count = encode(tokenizer, text, ids);
    struct tokenizer_facts facts = tokenizer_facts(tokenizer);
    struct pt_error err;

    check_ids(tokenizer, ids, count, facts);
    expect_ok(tokenizer_save(tokenizer, WRITTEN, &err));

    struct tokenizer *copy = tokenizer_load(WRITTEN, &err);

    expect_made(copy);
    expect(encode(copy, text, copied_ids) == count);
    expect(memcmp(ids, copied_ids, (size_t)count * sizeof *ids) == 0);
    expect(tokenizer_facts(copy).fingerprint == facts.fingerprint);
    tokenizer_destroy(copy);
}

static bool run(void)
{
    struct buffer text = {0};
    struct pt_error err;
    struct tokenizer *tokenizer = tokenizer_load(GIVEN, &err);

    if (tokenizer == NULL)
        return rejected(&err, GIVEN);

    bool has_text = read_if_present(GIVEN "/text.txt", &text) && is_utf8(text.data, text.size);

    check_copy(tokenizer, has_text ? buffer_text(&text) : USUAL_TEXT);
    tokenizer_destroy(tokenizer);
    buffer_free(&text);
    return true;
}

/* A token for each byte, as GPT-2 spells them, is most of a byte-level vocabulary. */
static void print_vocabulary(struct buffer *out)
{
    int stand_in = 0x100;

    buffer_print(out, "{");
    for (int byte = 0; byte < 256; byte++) {
        bool is_visible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);

        buffer_print(out, "\"\\u%04x\":%d,", is_visible ? byte : stand_in++, byte);
    }
    buffer_print(out, "\"aa\":256,\"aaaa\":257,\"\\u0120n\":258,\"<s>\":259,\"</s>\":260,"
                      "\"<pad>\":261,\"<unk>\":262,\"<mask>\":263,\"<|endoftext|>\":264}");
}

static void write_around_vocabulary(const char *path, const char *before, const char *after)
{
    struct buffer text = {0};

    buffer_print(&text, "%s", before);
    print_vocabulary(&text);
    buffer_print(&text, "%s", after);
    expect(write_if_possible(path, text.data, text.size));
    buffer_free(&text);
}

static bool write_seed(int number)
{
    static const char merges[] = "#version: 0.2\na a\naa aa\n\u0120 n\n";
    static const char config[] = "{\"model_type\": \"gpt2\"}";

    if (number == 0) {
        write_around_vocabulary(
            GIVEN "/tokenizer.json",
            "{\"added_tokens\":[{\"id\":263,\"content\":\"<mask>\",\"lstrip\":true}],"
            "\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":true},"
            "\"post_processor\":{\"type\":\"RobertaProcessing\",\"sep\":[\"</s>\",260],"
            "\"cls\":[\"<s>\",259]},\"model\":{\"type\":\"BPE\",\"vocab\":",
            ",\"merges\":[[\"a\",\"a\"],\"aa aa\"]}}");
        return true;
    }

    write_around_vocabulary(GIVEN "/vocab.json", "", "");
    expect(write_if_possible(GIVEN "/merges.txt", merges, strlen(merges)));
    if (number == 2)
        expect(write_if_possible(GIVEN "/config.json", config, strlen(config)));
    return number < 3;
}

const struct target tokenizer_target = {.name = "tokenizer", .run = run, .write_seed = write_seed};
