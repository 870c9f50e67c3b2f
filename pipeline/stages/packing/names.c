#include "pipeline/stages/packing/names.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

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

bool name_ends_with_any(const char *name, const char *const *suffixes)
{
    for (; *suffixes != NULL; suffixes++)
        if (name_ends_with(name, *suffixes))
            return true;
    return false;
}

bool name_is_tar(const char *name)
{
    static const char *const endings[] = {".tar",    ".tar.gz",  ".tgz", ".tar.bz2",
                                          ".tar.xz", ".tar.zst", NULL};

    return name_ends_with_any(name, endings);
}

bool name_is_archive(const char *name)
{
    return name_is_tar(name) || name_ends_with(name, ".zip") || name_ends_with(name, ".7z");
}

const char *name_without_anchor(const char *name)
{
    while (text_starts_with(name, "/") || text_starts_with(name, "./") ||
           text_starts_with(name, "../"))
        name = strchr(name, '/') + 1;
    return name;
}

void name_turn_slashes(char *name)
{
    for (char *slash = name; (slash = strchr(slash, '\\')) != NULL;)
        *slash = '/';
}

enum data_split name_split_of_word(const char *word, size_t size)
{
    while (size > 0 && isdigit((unsigned char)word[size - 1]))
        size--;

    for (int split = 0; split < SPLIT_UNNAMED; split++)
        for (size_t i = 0; i < COUNT_OF(split_words[split]); i++)
            if (is_word(word, size, split_words[split][i]))
                return split;
    return SPLIT_UNNAMED;
}

enum data_split name_split(const char *name)
{
    enum data_split split = SPLIT_UNNAMED;

    while (*name != '\0' && split == SPLIT_UNNAMED) {
        size_t size = strcspn(name, "/-_. ");

        split = name_split_of_word(name, size);
        name += size + (name[size] != '\0');
    }
    return split;
}

enum data_split name_split_of_folders(const char *name, int *depth)
{
    *depth = 0;
    for (const char *slash; (slash = strchr(name, '/')) != NULL; name = slash + 1) {
        enum data_split split = name_split_of_word(name, (size_t)(slash - name));

        if (split != SPLIT_UNNAMED)
            return split;
        ++*depth;
    }

    *depth = -1;
    return SPLIT_UNNAMED;
}

enum data_split split_held_out(const bool is_named[SPLIT_UNNAMED + 1])
{
    if (!is_named[SPLIT_TRAINING] && !is_named[SPLIT_UNNAMED])
        return SPLIT_UNNAMED;
    if (is_named[SPLIT_VALIDATION])
        return SPLIT_VALIDATION;
    return is_named[SPLIT_TEST] ? SPLIT_TEST : SPLIT_UNNAMED;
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
