/* Text is cut at its special tokens, then into words by a pattern. A word starts as its bytes, and
 * neighbours are merged in the order of their rank. */
#include "tokenizer.h"

#include "support/die.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Unicode's white space. PCRE2's \s has one character more. */
#define SPACE "\\t-\\r\\x85\\p{Z}"
static const char word_pattern[] = "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^" SPACE
                                   "\\p{L}\\p{N}]+|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

void tokens_add(struct tokens *tokens, int64_t token) {
    if (tokens->count == tokens->capacity) {
        tokens->capacity = 2 * tokens->capacity + 64;
        tokens->items = resize(tokens->items, (size_t)tokens->capacity * sizeof *tokens->items);
    }
    tokens->items[tokens->count++] = token;
}

/* ---- One word. A heap of possible merges keeps a very long one quick. */

struct piece {
    int32_t token; /* -1 once it is part of the one before */
    int64_t previous, next;
};

struct candidate {
    const struct merge *merge;
    int64_t place;
};

struct word {
    const struct vocabulary *vocabulary;
    struct piece *pieces;
    struct candidate *heap;
    int64_t length, candidates;
};

static bool goes_first(struct candidate a, struct candidate b) {
    return a.merge->rank != b.merge->rank ? a.merge->rank < b.merge->rank : a.place < b.place;
}

static void offer(struct word *word, int64_t place) {
    if (place < 0 || word->pieces[place].next == word->length)
        return;
    const struct piece *left = &word->pieces[place];
    struct candidate offered = {
        vocabulary_merge(word->vocabulary, left->token, word->pieces[left->next].token), place};
    if (!offered.merge)
        return;
    int64_t hole = word->candidates++;
    for (; hole > 0 && goes_first(offered, word->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        word->heap[hole] = word->heap[(hole - 1) / 2];
    word->heap[hole] = offered;
}

static struct candidate take_first(struct word *word) {
    struct candidate *heap = word->heap, first = heap[0], last = heap[--word->candidates];
    int64_t hole = 0;
    for (int64_t child; (child = 2 * hole + 1) < word->candidates; hole = child) {
        child += child + 1 < word->candidates && goes_first(heap[child + 1], heap[child]);
        if (!goes_first(heap[child], last))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    return first;
}

static void merge_pieces(struct word *word) {
    for (int64_t place = 0; place < word->length; place++)
        offer(word, place);
    while (word->candidates > 0) {
        struct candidate candidate = take_first(word);
        struct piece *left = &word->pieces[candidate.place];
        if (left->token != candidate.merge->left || left->next == word->length ||
            word->pieces[left->next].token != candidate.merge->right)
            continue; /* an earlier merge has taken one of the two */
        struct piece *right = &word->pieces[left->next];
        *left = (struct piece){candidate.merge->result, left->previous, right->next};
        right->token = -1;
        if (left->next < word->length)
            word->pieces[left->next].previous = candidate.place;
        offer(word, left->previous);
        offer(word, candidate.place);
    }
}

static void add_word(struct tokens *tokens, const struct vocabulary *vocabulary, const char *bytes,
                     size_t count) {
    struct word word = {vocabulary, resize(NULL, count * sizeof(struct piece)),
                        resize(NULL, 2 * count * sizeof(struct candidate)), (int64_t)count};
    for (int64_t i = 0; i < word.length; i++)
        word.pieces[i] =
            (struct piece){vocabulary->byte_tokens[(unsigned char)bytes[i]], i - 1, i + 1};
    merge_pieces(&word);
    for (int64_t place = 0; place < word.length; place = word.pieces[place].next)
        tokens_add(tokens, word.pieces[place].token);
    free(word.pieces);
    free(word.heap);
}

/* ---- Whole texts */

static void add_words(struct tokens *tokens, const struct vocabulary *vocabulary,
                      const pcre2_code *pattern, const char *text, size_t length) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    for (size_t start = 0, end; start < length; start = end) {
        /* The first call checks all of the text. */
        int result = pcre2_match(pattern, (PCRE2_SPTR)text, length, start,
                                 start ? PCRE2_NO_UTF_CHECK : 0, match, NULL);
        if (result < 0) {
            PCRE2_UCHAR reason[128];
            pcre2_get_error_message(result, reason, sizeof reason);
            die("cannot split the text into words: %s", (const char *)reason);
        }
        end = pcre2_get_ovector_pointer(match)[1];
        add_word(tokens, vocabulary, text + start, end - start);
    }
    pcre2_match_data_free(match);
}

/* The longest that the text starts with, or -1. */
static int32_t special_token_at(const struct vocabulary *vocabulary, const char *text) {
    int32_t found = -1;
    for (size_t i = 0; i < vocabulary->special_count; i++) {
        const struct bytes *word = &vocabulary->words[vocabulary->special_tokens[i]];
        if (strncmp(text, word->items, word->count) == 0 &&
            (found < 0 || word->count > vocabulary->words[found].count))
            found = vocabulary->special_tokens[i];
    }
    return found;
}

struct tokens tokenize(const struct vocabulary *vocabulary, const char *text) {
    int error;
    PCRE2_SIZE place;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)word_pattern, PCRE2_ZERO_TERMINATED,
                                        PCRE2_UTF | PCRE2_ANCHORED, &error, &place, NULL);
    if (!pattern)
        die("this system's PCRE2 lacks Unicode");
    struct tokens tokens = {0};
    while (*text) {
        const char *end = text;
        int32_t special = -1;
        while (*end && (special = special_token_at(vocabulary, end)) < 0)
            end++;
        add_words(&tokens, vocabulary, pattern, text, (size_t)(end - text));
        if (special >= 0)
            tokens_add(&tokens, special);
        text = end + (special >= 0 ? vocabulary->words[special].count : 0);
    }
    pcre2_code_free(pattern);
    return tokens;
}
