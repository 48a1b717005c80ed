/* Tokens such as <|endoftext|>, which stand for their own text and are never merged. */
#ifndef EXAMPLES_GPT2_ADDED_TOKENS_H
#define EXAMPLES_GPT2_ADDED_TOKENS_H

#include "settings.h"
#include "support/files.h"

#include <stdint.h>

struct added_token {
    struct bytes text;
    int64_t token;                  /* -1 if no file gives it a number */
    bool strips_left, strips_right; /* it takes the white space beside it */
    bool is_single_word;            /* it is not found within a word */
    bool is_normalized;             /* it is looked for only between those that are not */
    bool is_special;
};

struct added_tokens {
    struct added_token *items;
    size_t count;
    bool splits_special; /* then a special one is read as ordinary text */
};

/* `words` are the vocabulary's numbers, by their spelling. Exits with a message on a failure. */
struct added_tokens added_tokens_read(const char *folder, const struct settings *, json_t *words);
void added_tokens_free(struct added_tokens *added);

/* NULL if none has that text. */
struct added_token *added_tokens_find(const struct added_tokens *added, const char *text);

#endif
