/* tests/fuzz/expect.h - what a harness states its properties with. A broken one aborts. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

_Noreturn void expectation_failed(const char *file, int line, const char *what, const char *detail);

#define expect_that(condition, detail)                                                             \
    ((condition) ? (void)0 : expectation_failed(__FILE__, __LINE__, #condition, detail))
#define expect(condition) expect_that(condition, "")

/* For a call that returns -1 or NULL on failure, with a struct pt_error named err in scope. */
#define expect_ok(call) expect_that((call) >= 0, err.text)
#define expect_made(pointer) expect_that((pointer) != NULL, err.text)

/* The error must blame the input, and not be worth a retry, and name the file. Returns false. */
bool rejected(const struct pt_error *err, const char *file);
/* From now on, rejected appends each message to this. */
void rejections_collect(struct buffer *messages);

bool is_utf8(const char *text, size_t size);
bool buffers_equal(const struct buffer *first, const struct buffer *second);

/* Appends the file, if it is one. */
bool read_if_present(const char *path, struct buffer *content);
/* Creates the missing folders too. */
bool write_if_possible(const char *path, const void *data, size_t size);
