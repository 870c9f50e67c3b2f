#include "tests/fuzz/bundle.h"

#include <string.h>
#include <zlib.h>

#include "base/file.h"
#include "base/text.h"
#include "tests/fuzz/expect.h"

#define NAME_START "==> "
#define NAME_END " <==\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"
#define GZIP_MAGIC "\x1f\x8b"

enum {
    LONGEST_NAME = 80,
    MOST_FILES = 16,
    GZIP_WINDOW_BITS = 16 + 9,
};

/* The first place of mark, or else end. */
static const char *find(const char *start, const char *end, const char *mark)
{
    const char *found = memmem(start, (size_t)(end - start), mark, strlen(mark));

    return found != NULL ? found : end;
}

static bool take_name(char name[LONGEST_NAME + 1], const char *start, const char *end)
{
    size_t length = (size_t)(end - start);

    if (length == 0 || length > LONGEST_NAME)
        return false;

    memcpy(name, start, length);
    name[length] = '\0';
    return strspn(name, NAME_CHARACTERS) == length && strstr(name, "..") == NULL;
}

static void write_packed(const char *path, const char *data, size_t size)
{
    z_stream stream = {.next_in = (Bytef *)data, .avail_in = (uInt)size};
    struct buffer packed = {0};

    expect(deflateInit2(&stream, 1, Z_DEFLATED, GZIP_WINDOW_BITS, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, size);
    stream.next_out = buffer_extend(&packed, stream.avail_out);
    expect(deflate(&stream, Z_FINISH) == Z_STREAM_END);

    write_if_possible(path, packed.data, stream.total_out);
    deflateEnd(&stream);
    buffer_free(&packed);
}

static void unpack_file(const char *start, const char *end, const char *folder)
{
    const char *name_end = find(start, end, NAME_END);
    char name[LONGEST_NAME + 1];
    char path[PATH_MAX];
    struct pt_error err;

    if (name_end == end || !take_name(name, start, name_end))
        return;

    const char *data = name_end + strlen(NAME_END);

    expect_ok(path_format(path, &err, "%s/%s", folder, name));
    if (text_ends_with(name, ".gz") && find(data, end, GZIP_MAGIC) != data)
        write_packed(path, data, (size_t)(end - data));
    else
        write_if_possible(path, data, (size_t)(end - data));
}

void bundle_unpack(const char *bundle, size_t size, const char *folder)
{
    const char *end = bundle + size;
    const char *start = find(bundle, end, NAME_START);

    for (int count = 0; start < end && count < MOST_FILES; count++) {
        const char *file_end = find(start, end, "\n" NAME_START);

        unpack_file(start + strlen(NAME_START), file_end, folder);
        start = file_end < end ? file_end + 1 : end;
    }
}

struct packing {
    struct buffer *bundle;
    size_t folder_length;
};

static void pack_file(struct buffer *bundle, const char *path, const char *name)
{
    buffer_print(bundle, "%s" NAME_START "%s" NAME_END, bundle->size > 0 ? "\n" : "", name);
    expect_that(read_if_present(path, bundle), path);
}

static int pack_if_file(void *context, const char *path, const struct stat *status,
                        struct pt_error *err)
{
    const struct packing *packing = context;

    (void)err;
    if (S_ISREG(status->st_mode))
        pack_file(packing->bundle, path, path + packing->folder_length + 1);
    return 0;
}

void bundle_pack(struct buffer *bundle, const char *path)
{
    struct packing packing = {bundle, strlen(path)};
    struct pt_error err;

    if (path_is_folder(path))
        expect_ok(folder_walk(path, pack_if_file, &packing, &err));
    else
        pack_file(bundle, path, path_name(path));
}
