/* tests/support/boards.h - read a train stage's TensorBoard files, with none of the writer's code
 * but the CRC. */
#pragma once

#include <limits.h>

/* The one event file in the folder that is not empty. Asserts that it has the last name of all. */
void find_event_file(char path[PATH_MAX], const char *folder);

/* Asserts that its records are sound, and that they hold the numbers of metrics.jsonl and
 * validation.jsonl and the files of pictures/: each once, in order, and nothing else. */
void assert_board_agrees(const char *folder);
