/* The tables of a byte-level BPE tokenizer. */
#ifndef EXAMPLES_GPT2_VOCABULARY_H
#define EXAMPLES_GPT2_VOCABULARY_H

#include "added_tokens.h"

enum { THE_TEXT = -1 };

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
    struct added_tokens added;
    int64_t *frame; /* THE_TEXT, and the tokens that go around it */
    size_t frame_count;
    bool adds_space; /* before each stretch between added tokens that starts with none */
};

/* From tokenizer.json, or else vocab.json and merges.txt. Every token but an added one is less than
 * `size`. Exits with a message on a failure. */
struct vocabulary vocabulary_read(const char *folder, int64_t size);
void vocabulary_free(struct vocabulary *vocabulary);

/* Exits with a message unless the model has it. One that no text uses does no harm. */
int64_t vocabulary_added(const struct vocabulary *vocabulary, const struct added_token *added);

/* NULL if the two do not merge. */
const struct merge *vocabulary_merge(const struct vocabulary *, int32_t left, int32_t right);

#endif
