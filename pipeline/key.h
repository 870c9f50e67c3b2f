/* pipeline/key.h - describe all that decides a stage's output, and name it by a digest.
 *
 *     {"format": "ptflow key", "version": 1, "type": "tokenize", "type_version": 1,
 *      "options": {"max_length": 32},       keyed options that differ from their defaults
 *      "sources": {"trn_X.txt": "9f3c..."}, what the type reads outside the store
 *      "inputs": {"data": "path", "tokenizer": "51be..."}}    for "@stage", that stage's key
 *
 * A description holds no path, stage name or time, and its lists are in order of name. So moving
 * the data, renaming a stage or reordering a table changes no key. */
#pragma once

#include "pipeline/plan.h"

#define KEY_FORMAT "ptflow key"
#define KEY_VERSION 1

/* Sets a stage's description and key. The stages that it needs have their keys. */
int key_compute(const struct plan *plan, struct plan_stage *stage, struct pt_error *err);
