/* tests/support/files.h - assert what a text file holds. */
#pragma once

void assert_file_is(const char *path, const char *content);
void assert_file_has(const char *path, const char *part);
