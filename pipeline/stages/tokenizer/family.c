#include "pipeline/stages/tokenizer/family.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

const char *const special_token_keys[SPECIAL_TOKENS] = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token",
};

const struct family bert_family = {
    .class_name = "BertTokenizer",
    .model = MODEL_WORDPIECE,
    .special_tokens = {NULL, NULL, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"},
    .frames_rows = true,
};

const struct family roberta_family = {
    .class_name = "RobertaTokenizer",
    .model = MODEL_BPE,
    .special_tokens = {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"},
    .frames_rows = true,
    .mask_strips_left = true,
};

const struct family gpt2_family = {
    .class_name = "GPT2Tokenizer",
    .model = MODEL_BPE,
    .special_tokens = {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"},
};

const struct family generic_family = {.class_name = "PreTrainedTokenizerFast"};

static const struct {
    const char *class_name; /* which "Fast" may follow */
    const char *model_type;
    const struct family *family;
} members[] = {
    {"BertTokenizer", "bert", &bert_family},
    {"DistilBertTokenizer", "distilbert", &bert_family},
    {"ElectraTokenizer", "electra", &bert_family},
    {"MobileBertTokenizer", "mobilebert", &bert_family},
    {"RobertaTokenizer", "roberta", &roberta_family},
    {"GPT2Tokenizer", "gpt2", &gpt2_family},
    {"PreTrainedTokenizer", NULL, &generic_family},
    {"TokenizersBackend", NULL, &generic_family},
};

const struct family *family_of_class(const char *class_name)
{
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (!text_starts_with(class_name, members[i].class_name))
            continue;

        const char *rest = class_name + strlen(members[i].class_name);

        if (*rest == '\0' || strcmp(rest, "Fast") == 0)
            return members[i].family;
    }
    return NULL;
}

const struct family *family_of_model_type(const char *model_type)
{
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (members[i].model_type != NULL && strcmp(model_type, members[i].model_type) == 0)
            return members[i].family;
    return NULL;
}
