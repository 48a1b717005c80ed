/* Four files may list them. Where they disagree, the one wins that does in transformers 5. */
#include "added_tokens.h"

#include "folder.h"
#include "support/die.h"

#include <stdlib.h>
#include <string.h>

struct reader {
    const struct settings *settings;
    json_t *words;
    struct added_tokens added;
    int64_t next_token;
    size_t numbered; /* how many of `added` a file has listed with a number */
    json_t *named;   /* the others so far, as they were given */
};

struct added_token *added_tokens_find(const struct added_tokens *added, const char *text) {
    for (size_t i = 0; i < added->count; i++)
        if (strcmp(added->items[i].text.items, text) == 0)
            return &added->items[i];
    return NULL;
}

/* The number that a file gives a token only orders it: a new one takes the next that is free. */
static void add(struct reader *reader, json_t *given, bool is_special, bool is_numbered) {
    const char *text = content_of(given);
    if (!*text)
        return;
    struct added_tokens *added = &reader->added;
    struct added_token *item = added_tokens_find(added, text);
    if (!item) {
        json_t *word = json_object_get(reader->words, text);
        added->items = resize(added->items, (added->count + 1) * sizeof *item);
        item = &added->items[added->count++];
        *item = (struct added_token){{formatted("%s", text), strlen(text)}, -1};
        if (word || is_numbered)
            item->token = word ? json_integer_value(word) : reader->next_token;
        if (item->token >= reader->next_token)
            reader->next_token = item->token + 1;
    }
    is_special |= is_set(given, "special", json_is_string(given));
    item->strips_left = is_set(given, "lstrip", false);
    item->strips_right = is_set(given, "rstrip", false);
    item->is_single_word = is_set(given, "single_word", false);
    item->is_normalized = is_set(given, "normalized", !is_special);
    item->is_special |= is_special;
}

static bool has_role(const struct settings *settings, const char *text) {
    const char *role;
    json_t *token;
    json_object_foreach (settings->roles, role, token) {
        if (strcmp(content_of(token), text) == 0)
            return true;
    }
    return false;
}

/* ---- Tokens that have a number. They are listed by its digits, as in added_tokens_decoder. */

static void list_token(json_t *listed, json_t *number, json_t *token) {
    if (!json_is_integer(number))
        die("the number of the tokenizer's added token '%s' is not a whole one", content_of(token));
    char *key = formatted("%" JSON_INTEGER_FORMAT, json_integer_value(number));
    json_object_set(listed, key, token);
    free(key);
}

static json_t *list_numbered(const char *folder, const struct settings *settings) {
    json_t *listed = json_object_get(settings->config, "added_tokens_decoder"), *value;
    if (listed && !json_is_object(listed))
        die("added_tokens_decoder in tokenizer_config.json is not a JSON object");
    if (listed)
        return json_incref(listed);
    listed = json_object();
    json_t *older = folder_has(folder, "added_tokens.json")
                        ? folder_read_json(folder, "added_tokens.json")
                        : NULL;
    const char *text;
    json_object_foreach (older, text, value) {
        bool is_special = json_object_get(settings->declared, text);
        json_t *token = json_pack("{s:s, s:b, s:b}", "content", text, "special", is_special,
                                  "normalized", !is_special);
        list_token(listed, value, token);
        json_decref(token);
    }
    json_decref(older);
    size_t position;
    json_array_foreach (json_object_get(settings->file, "added_tokens"), position, value) {
        list_token(listed, json_object_get(value, "id"), value);
    }
    return listed;
}

static int by_number(const void *first, const void *second) {
    long long a = strtoll(*(const char *const *)first, NULL, 10);
    long long b = strtoll(*(const char *const *)second, NULL, 10);
    return (a > b) - (a < b);
}

static void add_numbered(struct reader *reader, json_t *listed) {
    const char **numbers = resize(NULL, json_object_size(listed) * sizeof *numbers), *number;
    size_t count = 0;
    json_t *token;
    json_object_foreach (listed, number, token) {
        numbers[count++] = number;
    }
    qsort(numbers, count, sizeof *numbers, by_number);
    for (size_t i = 0; i < count; i++) {
        token = json_object_get(listed, numbers[i]);
        add(reader, token, has_role(reader->settings, content_of(token)), true);
    }
    free(numbers);
}

/* ---- Special tokens that only the settings name */

static bool agree(const struct added_token *item, json_t *given) {
    return item->strips_left == is_set(given, "lstrip", false) &&
           item->strips_right == is_set(given, "rstrip", false) &&
           item->is_single_word == is_set(given, "single_word", false);
}

/* A numbered token keeps its settings. Another has those of the last new form in which it comes. */
static void add_named(struct reader *reader, json_t *given, bool is_role) {
    const struct added_token *item = added_tokens_find(&reader->added, content_of(given));
    if (item && item < reader->added.items + reader->numbered)
        return;
    if (item && !agree(item, given))
        die("the tokenizer's special token '%s' is given twice, with different lstrip, rstrip or "
            "single_word",
            item->text.items);
    for (size_t i = 0; i < json_array_size(reader->named); i++)
        if (json_equal(json_array_get(reader->named, i), given))
            return;
    json_array_append(reader->named, given);
    add(reader, given, is_role, false);
}

struct added_tokens added_tokens_read(const char *folder, const struct settings *settings,
                                      json_t *words) {
    struct reader reader = {settings, words, .next_token = (int64_t)json_object_size(words)};
    reader.added.splits_special = is_set(settings->config, "split_special_tokens", false);
    json_t *own = settings->is_general ? json_object_get(settings->file, "added_tokens") : NULL;
    json_t *listed = list_numbered(folder, settings), *token;
    size_t position;
    json_array_foreach (own, position, token) {
        add(&reader, token, false, true);
    }
    add_numbered(&reader, listed);
    json_decref(listed);

    reader.numbered = reader.added.count;
    reader.named = json_array();
    const char *role;
    json_object_foreach (settings->roles, role, token) {
        add_named(&reader, token, true);
    }
    json_array_foreach (json_object_get(settings->config, "extra_special_tokens"), position,
                        token) {
        add_named(&reader, token, false);
    }
    json_decref(reader.named);
    return reader.added;
}

void added_tokens_free(struct added_tokens *added) {
    for (size_t i = 0; i < added->count; i++)
        free(added->items[i].text.items);
    free(added->items);
}
