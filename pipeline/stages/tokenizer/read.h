/* pipeline/stages/tokenizer/read.h - fill a tokenizer from its files, one kind after the other. */
#pragma once

#include "pipeline/stages/tokenizer/files.h"
#include "pipeline/stages/tokenizer/parts.h"

/* First, one of these. Each sets the model and fills the vocabulary. */
int read_vocabulary_files(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                          struct pt_error *err);
/* Reads all of tokenizer.json but its added tokens. The caller adds the file to an error. */
int read_whole_file(struct tokenizer *tokenizer, const cJSON *whole, struct pt_error *err);

/* Then the family, and the settings that it puts above tokenizer.json's. */
int read_settings(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                  struct pt_error *err);

/* Last, the added tokens, and which of them are special. */
int read_added_tokens(struct tokenizer *tokenizer, const struct tokenizer_files *files,
                      struct pt_error *err);

/* From an object that gives each token's id, as both vocab.json and tokenizer.json have it. */
int read_vocabulary_object(struct tokenizer *tokenizer, const cJSON *object, struct pt_error *err);
