#include "orchestrator/line_reader.h"

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

int line_reader_open(struct line_reader *reader, const char *path, struct pt_error *err)
{
    int descriptor = file_open(path, NULL, err);

    *reader = (struct line_reader){.path = path};
    if (descriptor < 0)
        return path_exists(path) ? -1 : 0;

    reader->file = fdopen(descriptor, "r");
    if (reader->file != NULL)
        return 0;

    pt_fail_errno(err, "%s", path);
    close(descriptor);
    return -1;
}

void line_reader_close(struct line_reader *reader)
{
    if (reader->file != NULL)
        fclose(reader->file);
    free(reader->line);
}

static int read_line(struct line_reader *reader, bool needs_newline, struct pt_error *err)
{
    if (reader->file == NULL)
        return 0;

    ssize_t size = getline(&reader->line, &reader->capacity, reader->file);

    if (size < 0 && !feof(reader->file))
        return pt_fail_errno(err, "cannot read %s", reader->path);
    if (size <= 0 || (needs_newline && reader->line[size - 1] != '\n'))
        return 0;

    reader->size = (size_t)size;
    reader->next.offset += size;
    reader->next.lines++;
    return 1;
}

int line_reader_next(struct line_reader *reader, struct pt_error *err)
{
    return read_line(reader, true, err);
}

int line_reader_next_or_rest(struct line_reader *reader, struct pt_error *err)
{
    return read_line(reader, false, err);
}

int line_reader_go_back(struct line_reader *reader, struct line_place place, struct pt_error *err)
{
    if (reader->file != NULL && fseeko(reader->file, place.offset, SEEK_SET) < 0)
        return pt_fail_errno(err, "cannot read %s", reader->path);

    reader->next = place;
    return 0;
}
