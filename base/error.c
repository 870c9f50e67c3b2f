#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static void append(struct pt_error *err, const char *text)
{
    size_t used = strlen(err->text);
    size_t size = strnlen(text, sizeof err->text - used - 1);

    memcpy(err->text + used, text, size);
    err->text[used + size] = '\0';
}

void pt_error_set(struct pt_error *err, enum pt_error_kind kind, const char *format, ...)
{
    /* Formatted apart, so that the old text may be among the arguments. */
    struct pt_error result = {.kind = kind};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    *err = result;
}

void pt_error_set_errno(struct pt_error *err, const char *format, ...)
{
    bool no_room = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    bool lasting = no_room || errno == EROFS;
    char room[128];
    const char *cause = strerror_r(errno, room, sizeof room);
    va_list arguments;

    /* A long path must not crowd out the cause. */
    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text - sizeof room, format, arguments);
    va_end(arguments);

    err->kind = lasting ? PT_LASTING : PT_FAULT;
    append(err, ": ");
    append(err, cause);
    if (no_room)
        append(err, "; make room, and submit again");
}

void pt_error_prefix(struct pt_error *err, const char *format, ...)
{
    struct pt_error result = {.kind = err->kind};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text / 2, format, arguments);
    va_end(arguments);

    append(&result, ": ");
    append(&result, err->text);
    *err = result;
}

int pt_check_version(const char *format, long long version, int newest, struct pt_error *err)
{
    if (version <= newest)
        return 0;

    pt_error_set(err, PT_TOO_NEW,
                 "is version %lld of '%s', and this ptflow reads up to version %d; use a newer "
                 "ptflow",
                 version, format, newest);
    return -1;
}
