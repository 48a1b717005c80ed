/* What a tokenizer's files ask for beside its words and merges, read as transformers 5 reads it.
 * These exit with a message on a setting that this program cannot follow. */
#ifndef EXAMPLES_GPT2_SETTINGS_H
#define EXAMPLES_GPT2_SETTINGS_H

#include <jansson.h>
#include <stdbool.h>

struct settings {
    json_t *file;     /* tokenizer.json, or NULL */
    json_t *config;   /* tokenizer_config.json, under special_tokens_map.json where that counts */
    json_t *roles;    /* the special tokens that have one, by names such as "bos_token" */
    json_t *declared; /* keyed by the texts that are special if added_tokens.json has them */
    bool is_general;  /* whether its class takes `file` as it is; GPT-2's takes only parts */
    bool adds_space;  /* before each stretch of text that starts with none */
};

struct settings settings_read(const char *folder);
void settings_free(struct settings *settings);

/* The tokens to put around a text, with a null for the text itself. Each is a number, or the text
 * of an added token. The caller releases the list. */
json_t *settings_frame(const struct settings *settings);

/* A setting that is true or false. */
bool is_set(json_t *object, const char *key, bool otherwise);

/* The text of a token, which the files give alone or in an object with its settings. */
const char *content_of(json_t *token);

#endif
