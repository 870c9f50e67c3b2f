/* base/error.h - the one way that a function says what went wrong.
 *
 * A function that can fail takes a struct pt_error last, and returns -1 or NULL after filling it.
 * The lowest layer states the fact and the remedy, each caller prefixes what it knows, and main
 * prints the result once. */
#pragma once

#define PT_PRINTF(format_index, first_index)                                                       \
    __attribute__((format(printf, format_index, first_index)))

enum pt_error_kind {
    PT_FAULT,     /* something broke, and another try may succeed */
    PT_BAD_INPUT, /* the user has to change a file or an option; never retried */
    PT_LASTING,   /* something broke that another try would meet again, such as a full disk */
    PT_TOO_NEW,   /* a newer ptflow wrote the file: bad input, but no damage to mend or pass over */
};

struct pt_error {
    enum pt_error_kind kind;
    char text[1024];
};

void pt_error_set(struct pt_error *err, enum pt_error_kind kind, const char *format, ...)
    PT_PRINTF(3, 4);
void pt_error_set_errno(struct pt_error *err, const char *format, ...) PT_PRINTF(2, 3);
void pt_error_prefix(struct pt_error *err, const char *format, ...) PT_PRINTF(2, 3);

/* Fails with PT_TOO_NEW above the newest version. The caller prefixes the file's path. */
int pt_check_version(const char *format, long long version, int newest, struct pt_error *err);

/* A call, so that a failure may stand as a statement; inline, so that analysers see the -1. */
static inline int pt_failed(void)
{
    return -1;
}

/* Each of these fills err and is worth -1. */
#define pt_fail(err, ...) (pt_error_set(err, PT_FAULT, __VA_ARGS__), pt_failed())
#define pt_reject(err, ...) (pt_error_set(err, PT_BAD_INPUT, __VA_ARGS__), pt_failed())
#define pt_give_up(err, ...) (pt_error_set(err, PT_LASTING, __VA_ARGS__), pt_failed())
/* Ends in ": " and the description of errno, which also decides whether the fault is lasting. */
#define pt_fail_errno(err, ...) (pt_error_set_errno(err, __VA_ARGS__), pt_failed())
/* Puts the text and ": " before what err says already, and keeps its kind. */
#define pt_wrap(err, ...) (pt_error_prefix(err, __VA_ARGS__), pt_failed())
