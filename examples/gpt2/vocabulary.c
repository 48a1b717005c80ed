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
        if (word.count == 1)
            vocabulary->byte_tokens[(unsigned char)word.items[0]] = token;
    }
    for (int byte = 0; byte < 256; byte++)
        if (vocabulary->byte_tokens[byte] < 0)
            die("the tokenizer has no word for the byte %d, so it is not GPT-2's kind", byte);
}

static void add_special(struct vocabulary *vocabulary, const char *text, json_t *number) {
    struct bytes word = {formatted("%s", text ? text : "")};
    word.count = strlen(word.items);
    vocabulary->special_tokens =
        resize(vocabulary->special_tokens, (vocabulary->special_count + 1) * sizeof(int32_t));
    vocabulary->special_tokens[vocabulary->special_count++] =
        set_word(vocabulary, word.items, number, word);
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

static void read_single_file(struct vocabulary *vocabulary, const char *folder) {
    json_t *file = folder_read_json(folder, "tokenizer.json"), *tokens, *merges, *item;
    json_t *normalizer = json_object_get(file, "normalizer");
    const char *splitter;
    int adds_space;
    if (json_unpack(file, "{s:{s:o, s:o}, s:{s:s, s:b}}", "model", "vocab", &tokens, "merges",
                    &merges, "pre_tokenizer", "type", &splitter, "add_prefix_space",
                    &adds_space) != 0 ||
        strcmp(splitter, "ByteLevel") != 0 || adds_space || json_is_object(normalizer))
        die("'%s/tokenizer.json' is not GPT-2's kind of tokenizer", folder);
    add_words(vocabulary, tokens);
    size_t position;
    json_array_foreach (json_object_get(file, "added_tokens"), position, item) {
        add_special(vocabulary, json_string_value(json_object_get(item, "content")),
                    json_object_get(item, "id"));
    }
    vocabulary->merges = resize(NULL, json_array_size(merges) * sizeof(struct merge));
    json_array_foreach (merges, position, item) { /* "a b" in older files, ["a", "b"] in newer */
        const char *left = "", *right = "";
        char *pair = json_unpack(item, "[ss!]", &left, &right) == 0
                         ? formatted("%s %s", left, right)
                         : formatted("%s", json_is_string(item) ? json_string_value(item) : "");
        add_merge(vocabulary, tokens, pair);
        free(pair);
    }
    json_decref(file);
}

static void read_separate_files(struct vocabulary *vocabulary, const char *folder) {
    static const char end_of_text[] = "<|endoftext|>", heading[] = "#version";
    json_t *tokens = folder_read_json(folder, "vocab.json"), *number;
    add_words(vocabulary, tokens);
    if ((number = json_object_get(tokens, end_of_text)))
        add_special(vocabulary, end_of_text, number);
    if (folder_has(folder, "added_tokens.json")) {
        json_t *added = folder_read_json(folder, "added_tokens.json");
        const char *text;
        json_object_foreach (added, text, number) {
            add_special(vocabulary, text, number);
        }
        json_decref(added);
    }

    struct bytes lines = folder_read_text(folder, "merges.txt");
    vocabulary->merges = resize(NULL, (lines.count / 2 + 1) * sizeof(struct merge));
    for (char *rest, *line = strtok_r(lines.items, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest))
        if (line != lines.items || strncmp(line, heading, sizeof heading - 1) != 0)
            add_merge(vocabulary, tokens, line);
    free(lines.items);
    json_decref(tokens);
}

static int by_pair(const void *first, const void *second) {
    const struct merge *a = first, *b = second;
    return a->left != b->left ? a->left - b->left : a->right - b->right;
}

struct vocabulary vocabulary_read(const char *folder, int64_t size) {
    struct vocabulary vocabulary = {size, resize(NULL, (size_t)size * sizeof(struct bytes))};
    memset(vocabulary.words, 0, (size_t)size * sizeof(struct bytes));
    if (folder_has(folder, "tokenizer.json"))
        read_single_file(&vocabulary, folder);
    else if (folder_has(folder, "vocab.json"))
        read_separate_files(&vocabulary, folder);
    else
        die("'%s' has no tokenizer: neither tokenizer.json, nor vocab.json and merges.txt", folder);
    qsort(vocabulary.merges, vocabulary.merge_count, sizeof(struct merge), by_pair);
    return vocabulary;
}

void vocabulary_free(struct vocabulary *vocabulary) {
    for (int64_t token = 0; token < vocabulary->size; token++)
        free(vocabulary->words[token].items);
    free(vocabulary->words);
    free(vocabulary->merges);
    free(vocabulary->special_tokens);
}

const struct merge *vocabulary_merge(const struct vocabulary *vocabulary, int32_t left,
                                     int32_t right) {
    return bsearch(&(struct merge){left, right}, vocabulary->merges, vocabulary->merge_count,
                   sizeof(struct merge), by_pair);
}
