/* The tables of a byte-level BPE tokenizer. */
#ifndef EXAMPLES_GPT2_VOCABULARY_H
#define EXAMPLES_GPT2_VOCABULARY_H

#include "support/files.h"

#include <stdint.h>

struct merge {
    int32_t left, right, result;
    int32_t rank; /* the lowest is merged first */
};

struct vocabulary {
    int64_t size;
    struct bytes *words; /* by token; one that is unused has none */
    int32_t byte_tokens[256];
    struct merge *merges; /* in the order of their left and right */
    size_t merge_count;
    int32_t *special_tokens; /* such as <|endoftext|>, which stand for their own text */
    size_t special_count;
};

/* From tokenizer.json, or else vocab.json and merges.txt. Every token is less than `size`. Exits
 * with a message on a failure. */
struct vocabulary vocabulary_read(const char *folder, int64_t size);
void vocabulary_free(struct vocabulary *vocabulary);

/* NULL if the two do not merge. */
const struct merge *vocabulary_merge(const struct vocabulary *, int32_t left, int32_t right);

#endif
