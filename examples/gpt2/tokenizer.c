/* Text is cut at its added tokens, then into words by a pattern. A word starts as its bytes, and
 * neighbours are merged in the order of their rank. */
#include "tokenizer.h"

#include "support/die.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Unicode's white space. PCRE2's \s has one character more. */
#define SPACE "\\t-\\r\\x85\\p{Z}"
static const char word_pattern[] = "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^" SPACE
                                   "\\p{L}\\p{N}]+|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+";

/* Unicode's \w, which in PCRE2 varies with the version. The ranges are circled and squared letters.
 */
static const char letter_pattern[] =
    "[\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\\x{200c}\\x{200d}\\x{24b6}-\\x{24e9}"
    "\\x{1f130}-\\x{1f149}\\x{1f150}-\\x{1f169}\\x{1f170}-\\x{1f189}]";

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

struct splitter {
    const struct vocabulary *vocabulary;
    pcre2_code *word, *letter, *space;
    pcre2_match_data *match;
    struct tokens tokens;
};

struct stretch {
    const char *start, *end;
};

static void add_words(struct splitter *splitter, struct stretch stretch) {
    size_t spaces = splitter->vocabulary->adds_space && *stretch.start != ' ';
    size_t length = spaces + (size_t)(stretch.end - stretch.start);
    char *text = resize(NULL, length);
    text[0] = ' ';
    memcpy(text + spaces, stretch.start, length - spaces);
    for (size_t start = 0, end; start < length; start = end) {
        /* The first call checks all of the text. */
        int result = pcre2_match(splitter->word, (PCRE2_SPTR)text, length, start,
                                 start ? PCRE2_NO_UTF_CHECK : 0, splitter->match, NULL);
        if (result < 0) {
            PCRE2_UCHAR reason[128];
            pcre2_get_error_message(result, reason, sizeof reason);
            die("cannot split the text into words: %s", (const char *)reason);
        }
        end = pcre2_get_ovector_pointer(splitter->match)[1];
        add_word(&splitter->tokens, splitter->vocabulary, text + start, end - start);
    }
    free(text);
}

/* The bytes of the character at one end of the stretch, if it is of that kind; or else 0. */
static ptrdiff_t character_at(const struct splitter *splitter, const pcre2_code *kind,
                              struct stretch stretch, bool at_end) {
    ptrdiff_t most = stretch.end - stretch.start, bytes = most > 0;
    while (bytes < most && ((at_end ? stretch.end[-bytes] : stretch.start[bytes]) & 0xc0) == 0x80)
        bytes++;
    PCRE2_SPTR first = (PCRE2_SPTR)(at_end ? stretch.end - bytes : stretch.start);
    return pcre2_match(kind, first, (size_t)bytes, 0, 0, splitter->match, NULL) < 0 ? 0 : bytes;
}

/* The longest that the stretch starts with, or NULL. */
static const struct added_token *added_token_at(const struct added_tokens *added,
                                                struct stretch stretch, bool is_normalized) {
    const struct added_token *found = NULL;
    for (size_t i = 0; i < added->count; i++) {
        const struct added_token *each = &added->items[i];
        if (each->text.items[0] == *stretch.start && each->is_normalized == is_normalized &&
            each->text.count <= (size_t)(stretch.end - stretch.start) &&
            memcmp(stretch.start, each->text.items, each->text.count) == 0 &&
            (!found || each->text.count > found->text.count))
            found = each;
    }
    return found;
}

/* Looks for an added token from `search` on, and moves that past it. `taken` is the token's text,
 * with the white space that it strips. Returns NULL if there is none. */
static const struct added_token *next_added_token(const struct splitter *splitter,
                                                  struct stretch whole, bool is_normalized,
                                                  const char **search, struct stretch *taken) {
    const struct added_tokens *added = &splitter->vocabulary->added;
    while (*search < whole.end) {
        struct stretch before = {whole.start, *search}, after = {*search, whole.end};
        const struct added_token *found = added_token_at(added, after, is_normalized);
        after.start = *search += found ? found->text.count : 1;
        if (!found || (found->is_special && added->splits_special) ||
            (found->is_single_word && (character_at(splitter, splitter->letter, before, true) ||
                                       character_at(splitter, splitter->letter, after, false))))
            continue;
        for (ptrdiff_t bytes = found->strips_left; bytes; before.end -= bytes)
            bytes = character_at(splitter, splitter->space, before, true);
        for (ptrdiff_t bytes = found->strips_right; bytes; after.start += bytes)
            bytes = character_at(splitter, splitter->space, after, false);
        *taken = (struct stretch){before.end, after.start};
        return found;
    }
    *taken = (struct stretch){whole.end, whole.end};
    return NULL;
}

/* Passes what lies between the added tokens of one kind to `add_rest`. */
static void split(struct splitter *splitter, struct stretch whole, bool is_normalized,
                  void (*add_rest)(struct splitter *, struct stretch)) {
    struct stretch taken;
    for (const char *search = whole.start, *done = whole.start;; done = taken.end) {
        const struct added_token *found =
            next_added_token(splitter, whole, is_normalized, &search, &taken);
        if (done < taken.start)
            add_rest(splitter, (struct stretch){done, taken.start});
        if (!found)
            return;
        if (!found->strips_left || done < taken.end) /* or the last one has stripped it away */
            tokens_add(&splitter->tokens, vocabulary_added(splitter->vocabulary, found));
    }
}

static void split_at_normalized(struct splitter *splitter, struct stretch stretch) {
    split(splitter, stretch, true, add_words);
}

static pcre2_code *compiled(const char *pattern) {
    int error;
    PCRE2_SIZE place;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_ANCHORED, &error, &place, NULL);
    if (!code)
        die("this system's PCRE2 lacks Unicode");
    return code;
}

struct tokens tokenize(const struct vocabulary *vocabulary, const char *text) {
    struct splitter splitter = {vocabulary, compiled(word_pattern), compiled(letter_pattern),
                                compiled("[" SPACE "]"), pcre2_match_data_create(1, NULL)};
    for (size_t i = 0; i < vocabulary->frame_count; i++)
        if (vocabulary->frame[i] == THE_TEXT)
            split(&splitter, (struct stretch){text, text + strlen(text)}, false,
                  split_at_normalized);
        else
            tokens_add(&splitter.tokens, vocabulary->frame[i]);
    pcre2_match_data_free(splitter.match);
    pcre2_code_free(splitter.word);
    pcre2_code_free(splitter.letter);
    pcre2_code_free(splitter.space);
    return splitter.tokens;
}
