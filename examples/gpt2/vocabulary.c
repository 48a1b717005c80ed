#include "vocabulary.h"

#include "folder.h"
#include "support/die.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The files spell each byte as a visible character: itself if it is one in Latin-1, or else the
 * next from U+0100 on. */
enum { SPELLINGS = 256 + 68 };

static void fill_bytes_by_character(int bytes[SPELLINGS]) {
    for (int byte = 0, next = 256; byte < 256; byte++) {
        bool is_visible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);
        bytes[byte] = -1;
        bytes[is_visible ? byte : next++] = byte;
    }
}

/* Text that is not such a spelling stands for itself. */
static struct bytes unspelled(const char *spelling, const int bytes[SPELLINGS]) {
    struct bytes word = {formatted("%s", spelling)};
    for (const unsigned char *at = (const unsigned char *)spelling; *at; at++) {
        int character = *at;
        if (character >= 0x80)
            character = character < 0xe0 ? (character & 0x1f) << 6 | (*++at & 0x3f) : SPELLINGS;
        if (character >= SPELLINGS || bytes[character] < 0) {
            word.count = strlen(spelling);
            memcpy(word.items, spelling, word.count);
            break;
        }
        word.items[word.count++] = (char)bytes[character];
    }
    return word;
}

static int32_t set_word(struct vocabulary *vocabulary, const char *spelling, json_t *number,
                        struct bytes word) {
    json_int_t token = json_integer_value(number);
    if (!json_is_integer(number) || token < 0 || token >= vocabulary->size || word.count == 0)
        die("the tokenizer's word '%s' is not one of the model's %" PRId64, spelling,
            vocabulary->size);
    free(vocabulary->words[token].items);
    vocabulary->words[token] = word;
    return (int32_t)token;
}

static void add_words(struct vocabulary *vocabulary, json_t *tokens) {
    int bytes[SPELLINGS];
    fill_bytes_by_character(bytes);
    memset(vocabulary->byte_tokens, -1, sizeof vocabulary->byte_tokens);
    const char *spelling;
    json_t *number;
    json_object_foreach (tokens, spelling, number) {
        struct bytes word = unspelled(spelling, bytes);
        int32_t token = set_word(vocabulary, spelling, number, word);
        unsigned char first = (unsigned char)word.items[0];
        if (word.count == 1 && (spelling[1] || bytes[first] == first)) /* spelled, and not bare */
            vocabulary->byte_tokens[first] = token;
    }
    for (int byte = 0; byte < 256; byte++)
        if (vocabulary->byte_tokens[byte] < 0)
            die("the tokenizer has no word for the byte %d, so it is not GPT-2's kind", byte);
}

static int32_t token_of(json_t *tokens, const char *spelling) {
    json_t *number = json_object_get(tokens, spelling);
    if (!number)
        die("the tokenizer's merges name '%s', which is not in its vocabulary", spelling);
    return (int32_t)json_integer_value(number);
}

/* There must be room. */
static void add_merge(struct vocabulary *vocabulary, json_t *tokens, const char *pair) {
    char *words = formatted("%s", pair), *space = strchr(words, ' ');
    if (!space)
        die("the tokenizer's merge '%s' is not two words", pair);
    *space = '\0';
    struct merge merge = {token_of(tokens, words), token_of(tokens, space + 1)};
    memmove(space, space + 1, strlen(space + 1) + 1);
    merge.result = token_of(tokens, words);
    merge.rank = (int32_t)vocabulary->merge_count;
    vocabulary->merges[vocabulary->merge_count++] = merge;
    free(words);
}

static void add_listed_merges(struct vocabulary *vocabulary, json_t *tokens, json_t *merges) {
    if (!json_is_array(merges))
        die("tokenizer.json has no list of merges, so it is not GPT-2's kind of tokenizer");
    size_t position;
    json_t *item;
    vocabulary->merges = resize(NULL, json_array_size(merges) * sizeof(struct merge));
    json_array_foreach (merges, position, item) { /* "a b" in older files, ["a", "b"] in newer */
        const char *left = "", *right = "";
        char *pair = json_unpack(item, "[ss!]", &left, &right) == 0
                         ? formatted("%s %s", left, right)
                         : formatted("%s", json_is_string(item) ? json_string_value(item) : "");
        add_merge(vocabulary, tokens, pair);
        free(pair);
    }
}

static void read_merges(struct vocabulary *vocabulary, json_t *tokens, const char *folder) {
    static const char heading[] = "#version";
    struct bytes lines = folder_read_text(folder, "merges.txt");
    vocabulary->merges = resize(NULL, (lines.count / 2 + 1) * sizeof(struct merge));
    for (char *rest, *line = strtok_r(lines.items, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest))
        if (line != lines.items || strncmp(line, heading, sizeof heading - 1) != 0)
            add_merge(vocabulary, tokens, line);
    free(lines.items);
}

static int by_pair(const void *first, const void *second) {
    const struct merge *a = first, *b = second;
    return a->left != b->left ? a->left - b->left : a->right - b->right;
}

/* A word of two bytes comes from a merge, so without any the file has lost them. */
static void require_merges(const struct vocabulary *vocabulary, const char *file) {
    for (int64_t token = 0; token < vocabulary->size && vocabulary->merge_count == 0; token++)
        if (vocabulary->words[token].count == 2)
            die("%s has no merges, though the vocabulary has merged words", file);
}

/* A pair that is listed twice has its last rank, as in transformers. */
static void sort_merges(struct vocabulary *vocabulary) {
    struct merge *merges = vocabulary->merges;
    size_t kept = 0;
    qsort(merges, vocabulary->merge_count, sizeof *merges, by_pair);
    for (size_t i = 0; i < vocabulary->merge_count; i++)
        if (kept == 0 || by_pair(&merges[kept - 1], &merges[i]) != 0)
            merges[kept++] = merges[i];
        else if (merges[i].rank > merges[kept - 1].rank)
            merges[kept - 1] = merges[i];
    vocabulary->merge_count = kept;
}

int64_t vocabulary_added(const struct vocabulary *vocabulary, const struct added_token *added) {
    if (added->token < 0)
        die("the tokenizer's special token '%s' has no number in any of its files",
            added->text.items);
    if (added->token >= vocabulary->size)
        die("the tokenizer's added token '%s' is not one of the model's %" PRId64,
            added->text.items, vocabulary->size);
    return added->token;
}

static void set_added_words(struct vocabulary *vocabulary) {
    for (size_t i = 0; i < vocabulary->added.count; i++) {
        const struct added_token *added = &vocabulary->added.items[i];
        if (added->token >= 0 && added->token < vocabulary->size &&
            !vocabulary->words[added->token].items)
            vocabulary->words[added->token] =
                (struct bytes){formatted("%s", added->text.items), added->text.count};
    }
}

static int64_t frame_token(const struct vocabulary *vocabulary, json_t *piece) {
    if (json_is_null(piece))
        return THE_TEXT;
    const struct added_token *added =
        json_is_string(piece) ? added_tokens_find(&vocabulary->added, content_of(piece)) : NULL;
    if (added)
        return vocabulary_added(vocabulary, added);
    json_int_t token = json_integer_value(piece);
    if (!json_is_integer(piece) || token < 0 || token >= vocabulary->size)
        die("the tokenizer's post_processor adds %s, which is not one of the model's %" PRId64,
            json_dumps(piece, JSON_ENCODE_ANY), vocabulary->size);
    return token;
}

static void set_frame(struct vocabulary *vocabulary, const struct settings *settings) {
    json_t *frame = settings_frame(settings);
    vocabulary->frame_count = json_array_size(frame);
    vocabulary->frame = resize(NULL, vocabulary->frame_count * sizeof *vocabulary->frame);
    for (size_t i = 0; i < vocabulary->frame_count; i++)
        vocabulary->frame[i] = frame_token(vocabulary, json_array_get(frame, i));
    json_decref(frame);
}

struct vocabulary vocabulary_read(const char *folder, int64_t size) {
    if (!folder_has(folder, "tokenizer.json") && !folder_has(folder, "vocab.json"))
        die("'%s' has no tokenizer: neither tokenizer.json, nor vocab.json and merges.txt", folder);
    struct settings settings = settings_read(folder);
    json_t *model = json_object_get(settings.file, "model");
    json_t *tokens = settings.file ? json_incref(json_object_get(model, "vocab"))
                                   : folder_read_json(folder, "vocab.json");
    struct vocabulary vocabulary = {size, resize(NULL, (size_t)size * sizeof(struct bytes)),
                                    .adds_space = settings.adds_space};
    memset(vocabulary.words, 0, (size_t)size * sizeof(struct bytes));
    add_words(&vocabulary, tokens);
    if (settings.file)
        add_listed_merges(&vocabulary, tokens, json_object_get(model, "merges"));
    else
        read_merges(&vocabulary, tokens, folder);
    require_merges(&vocabulary, settings.file ? "tokenizer.json" : "merges.txt");
    sort_merges(&vocabulary);
    vocabulary.added = added_tokens_read(folder, &settings, tokens);
    set_added_words(&vocabulary);
    set_frame(&vocabulary, &settings);
    json_decref(tokens);
    settings_free(&settings);
    return vocabulary;
}

void vocabulary_free(struct vocabulary *vocabulary) {
    for (int64_t token = 0; token < vocabulary->size; token++)
        free(vocabulary->words[token].items);
    free(vocabulary->words);
    free(vocabulary->merges);
    added_tokens_free(&vocabulary->added);
    free(vocabulary->frame);
}

const struct merge *vocabulary_merge(const struct vocabulary *vocabulary, int32_t left,
                                     int32_t right) {
    return bsearch(&(struct merge){left, right}, vocabulary->merges, vocabulary->merge_count,
                   sizeof(struct merge), by_pair);
}
