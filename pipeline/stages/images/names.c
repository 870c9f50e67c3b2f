#include "pipeline/stages/images/names.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

/* Pictures that ptflow cannot decode are among them, so that they are refused and not missed. */
static const char *const extensions[DATA_FORMS][16] = {
    [FORM_IDX] = {"idx3-ubyte", "idx3-ubyte.gz", "idx4-ubyte", "idx4-ubyte.gz"},
    [FORM_WEBDATASET] = {".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"},
    [FORM_ARRAYS] = {".npy"},
    [FORM_IMAGES] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif",
                     ".tiff", ".heic", ".avif"},
    [FORM_ARCHIVES] = {".zip", ".7z"},
};

static const char *const split_words[SPLIT_UNNAMED][4] = {
    [SPLIT_TRAINING] = {"train", "training", "trn"},
    [SPLIT_VALIDATION] = {"val", "valid", "validation"},
    [SPLIT_TEST] = {"test", "testing", "tst", "t10k"},
};

static bool is_word(const char *text, size_t size, const char *word)
{
    return word != NULL && strlen(word) == size && strncasecmp(text, word, size) == 0;
}

bool name_is_stray(const char *name)
{
    while (*name != '\0') {
        size_t size = strcspn(name, "/");

        if (name[0] == '.' && !is_word(name, size, ".") && !is_word(name, size, ".."))
            return true;
        if (is_word(name, size, "__MACOSX") || is_word(name, size, "@eaDir") ||
            is_word(name, size, "Thumbs.db") || is_word(name, size, "desktop.ini"))
            return true;
        name += size + (name[size] == '/');
    }
    return false;
}

bool name_ends_with(const char *name, const char *suffix)
{
    size_t size = strlen(name);
    size_t suffix_size = strlen(suffix);

    return size >= suffix_size && strcasecmp(name + size - suffix_size, suffix) == 0;
}

enum data_form name_form(const char *name)
{
    for (int form = 0; form < DATA_FORMS; form++)
        for (const char *const *extension = extensions[form]; *extension != NULL; extension++)
            if (name_ends_with(name, *extension))
                return form;
    return DATA_FORMS;
}

enum image_split name_split_of_word(const char *word, size_t size)
{
    while (size > 0 && isdigit((unsigned char)word[size - 1]))
        size--;

    for (int split = 0; split < SPLIT_UNNAMED; split++)
        for (size_t i = 0; i < COUNT_OF(split_words[split]); i++)
            if (is_word(word, size, split_words[split][i]))
                return split;
    return SPLIT_UNNAMED;
}

enum image_split name_split(const char *name)
{
    enum image_split split = SPLIT_UNNAMED;

    while (*name != '\0' && split == SPLIT_UNNAMED) {
        size_t size = strcspn(name, "/-_. ");

        split = name_split_of_word(name, size);
        name += size + (name[size] != '\0');
    }
    return split;
}

void name_append_line(struct buffer *out, const char *text, size_t size)
{
    size_t start = out->size;

    text_append_printable(out, text, size);
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == '\n')
            out->data[i] = ' ';
    buffer_print(out, "\n");
}
