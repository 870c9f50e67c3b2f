/* pipeline/stages/outputs.h - what the preprocessing stages leave for models to read.
 *
 * Every field here is a list of little-endian int32. */
#pragma once

/* From tokenize. Start token, pieces, end token; no padding. */
#define TOKENS_FIELD "tokens"
#define TOKENS_VOCABULARY_SIZE "vocabulary_size" /* attribute */
#define TOKENS_MAX_LENGTH "max_length"           /* attribute */
#define TOKENS_PAD_ID "pad_id"                   /* attribute */
#define TOKENS_FINGERPRINT "fingerprint"         /* attribute: equal for equal tokenizers */
#define TOKENS_TOKENIZER_FOLDER "tokenizer"      /* plain files, in Hugging Face's form */
#define TOKENS_RATES_FILE "rates.json"
/* With the option label_text, a split in which sample l is the text of label l. */
#define TOKENS_LABEL_SPLIT "lbl"

/* From shard_labels. Both fields are in every split, and rise strictly. */
#define LABELS_FIELD "labels"
#define LABELS_FILTER_FIELD "filter"       /* labels to strike from the row's predictions */
#define LABELS_COUNT "label_count"         /* attribute */
#define LABELS_COUNTED_ROWS "counted_rows" /* attribute: training rows, before augmentation */
/* A split with a sample for each block of labels, whose one field says in how many of the counted
 * rows each of them stands. */
#define LABELS_FREQUENCY_SPLIT "frequency"
#define LABELS_FREQUENCY_FIELD "counts"
/* A plain file with a label's name on each line. It is there only if the data has names. */
#define LABELS_NAMES_FILE "labels.txt"
/* An attribute, there only if labels were numbered from strings: equal for equal numberings. */
#define LABELS_FINGERPRINT "names_fingerprint"

#define TRAINING_SPLIT "trn"
