#ifndef EXAMPLES_GPT2_TOKENIZER_H
#define EXAMPLES_GPT2_TOKENIZER_H

#include "vocabulary.h"

/* The caller frees them. */
struct tokens {
    int64_t *items;
    int64_t count, capacity;
};

void tokens_add(struct tokens *tokens, int64_t token);

/* Exits with a message unless the text is UTF-8. */
struct tokens tokenize(const struct vocabulary *vocabulary, const char *text);

#endif
